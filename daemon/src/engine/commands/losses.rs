//! Tells peers what others have done with their uncommitted work.

use hcc_proto::{Result, pb};
use serde_json::json;

use crate::{
    domain::ids::{PeerId, ProjectId},
    engine::{
        commands::{Caller, Command, Work, mail},
        transaction::{Transaction, project::ProjectTx},
    },
    render::{changes, changes::Loss, context::LISTED},
};

/// Records that changes got past the guard, and mails the peer whose work or lock they hit.
pub struct ReportLoss {
    pub project: ProjectId,
    pub loss: Loss,
}

impl Work for ReportLoss {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        let (mut tx, Loss { owner, by, changes: hit, .. }) = (tx.project(self.project)?, &self.loss);
        let (ids, files): (Vec<_>, Vec<_>) = hit.iter().take(LISTED).cloned().unzip();
        tx.record_for(by.first(), "change.overwrote", None, json!({"holder": owner, "files": files, "changes": ids}));
        if let Some(sender) = by.first().filter(|_| tx.project().roster.get(owner).is_some()) {
            let body = changes::loss_for_its_owner(&self.loss, &Default::default());
            mail::notify_on_behalf_of(&mut tx, sender.clone(), owner, "change.overwrote", &body, None);
        }
        Ok(())
    }
}

/// Mails a peer whose uncommitted work another has committed with git.
pub struct ReportSweep {
    pub project: ProjectId,
    pub sender: PeerId,
    pub to: PeerId,
    pub body: String,
}

impl Work for ReportSweep {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        let mut tx = tx.project(self.project)?;
        if tx.project().roster.get(&self.to).is_some() {
            mail::notify_on_behalf_of(&mut tx, self.sender.clone(), &self.to, "change.committed", &self.body, None);
        }
        Ok(())
    }
}

/// Records a commit that `hccctl commit` made, and mails the other peers whose work it holds.
pub struct ReportCommit {
    pub commit: String,
    pub by: Vec<PeerId>,
}

impl Command for ReportCommit {
    type Reply = pb::Done;

    fn needs_head(&self) -> bool {
        false
    }

    fn run(&self, tx: &mut ProjectTx, _: &Caller) -> Result<pb::Done> {
        tx.record("change.committed", None, json!({"commit": self.commit, "by": self.by}));
        let body = format!("{} has committed your uncommitted work as {}", tx.me().name(), self.commit);
        for peer in &self.by {
            if tx.project().roster.get(peer).is_some() {
                mail::notify(tx, peer, "change.committed", &body, None);
            }
        }
        Ok(pb::Done {})
    }
}
