//! Mails agents about merge conflicts.

use hcc_proto::Result;

use crate::{
    domain::ids::{PeerId, ProjectId},
    engine::{
        commands::{Work, mail},
        transaction::Transaction,
    },
};

const KIND: &str = "merge.conflict";

pub struct ReportConflicts {
    pub project: ProjectId,
    /// Each mail's sender, recipient and text. The sender is the other agent, if there is one, so that replies reach
    /// it.
    pub mails: Vec<(Option<PeerId>, PeerId, String)>,
}

impl Work for ReportConflicts {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        let mut tx = tx.project(self.project)?;
        for (sender, to, body) in &self.mails {
            match sender {
                _ if tx.project().roster.get(to).is_none() => {}
                Some(sender) => mail::notify_on_behalf_of(&mut tx, sender.clone(), to, KIND, body, None),
                None => mail::notify(&mut tx, to, KIND, body, None),
            }
        }
        Ok(())
    }
}
