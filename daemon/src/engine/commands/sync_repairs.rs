//! Repairs replication, by retrying the rows that a table refused or by redating the rows that are dated in the future.

use hcc_proto::{Result, pb};

use crate::{
    engine::{
        commands::{Work, link, replication},
        transaction::Transaction,
    },
    store::replication::{ledger, reports},
};

impl Work for pb::RetryDeadLettersRequest {
    type Reply = pb::Retried;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Retried> {
        tx.state().status.pairing.check_paired()?;
        let (is_home, is_synced) = (tx.state().status.pairing.is_home(), tx.state().link.is_synced());
        let (changes, landed) = ledger::retry_dead_letters(tx.store(), is_home)?;
        replication::apply_to_memory(tx, &changes, is_synced)?;
        Ok(pb::Retried { landed: landed as u64 })
    }
}

impl Work for pb::RestampRequest {
    type Reply = pb::Restamped;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Restamped> {
        tx.state().status.pairing.check_paired()?;
        let max_drift_ms = tx.config().sync.max_drift.0;
        let future = ledger::restamp(tx.store(), max_drift_ms, self.apply)?;
        if self.apply {
            link::close(tx)?;
        }
        Ok(pb::Restamped {
            dry_run: !self.apply,
            count: future.len() as u64,
            future: future.into_iter().take(pb::Page::MAX_ROWS as usize).map(reports::named).collect(),
        })
    }
}
