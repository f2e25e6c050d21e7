//! Writes what this host reports to the others from its memory.

use hcc_proto::Result;

use crate::{
    domain::ids::{PeerId, ProjectId},
    engine::{commands::Work, transaction::Transaction},
    store::cluster::reports,
};

/// Replaces this host's report on a subject. An empty report deletes it.
pub struct PutReport {
    pub project: ProjectId,
    pub subject: String,
    pub report: Vec<u8>,
}

impl Work for PutReport {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        match &self.report[..] {
            _ if !tx.state().is_clustered(self.project) => {}
            [] => reports::delete(tx.store(), self.project, &self.subject),
            report => reports::put(tx.store(), self.project, &self.subject, report.into()),
        }
        Ok(())
    }
}

/// Takes the peers that mail from other hosts should wake, each with the highest number of that mail.
pub struct TakeRung;

impl Work for TakeRung {
    type Reply = Vec<(ProjectId, PeerId, i64)>;

    fn run(&self, tx: &mut Transaction) -> Result<Self::Reply> {
        let mut all = Vec::new();
        for id in tx.state().status.clustered.clone().iter().copied() {
            let rung = std::mem::take(&mut tx.project(id)?.transient().link.rung);
            all.extend(rung.into_iter().map(|(peer, number)| (id, peer, number)));
        }
        Ok(all)
    }
}
