//! Keeps the promises about locks across a restore. The backup may lack grants that are held, and have some that
//! were released.

use hcc_proto::{Code, Result, address};

use super::{
    core::{Core, Node},
    turn::Turn,
    views::View,
};
use crate::rules::{
    locks::Lock,
    peers::{Evidence, Peer},
    restore::Stage,
};

impl Core {
    /// Before any lease is looked at, since the backup lacks their renewals.
    pub(super) fn start_from_backup(&mut self) {
        let is_paired = self.node.partner.pairing.role().is_some();
        self.node.reach(if is_paired { Stage::Unsynced } else { Stage::Over });
        self.each_project(|turn| {
            let locks: Vec<_> = turn.project.locks.all().cloned().collect();
            locks.iter().for_each(|lock| turn.presume_owner_present(lock));
            if turn.decider().is_some() {
                turn.confirm_locks(locks);
            }
        });
    }

    /// This node has all that its partner knows, or has no partner any more.
    pub(super) fn stop_doubting_the_backup(&mut self) {
        if self.node.restore.stage == Stage::Unsynced {
            self.node.reach(Stage::Over);
            self.each_project(|turn| {
                if turn.project.shared && turn.decider().is_some() {
                    turn.project.unsettled_locks = turn.project.locks.all().map(|lock| lock.grant).collect();
                }
            });
        }
    }
}

impl Node {
    fn reach(&mut self, stage: Stage) {
        self.restore.stage = stage;
        self.store.put_restore(self.restore);
    }
}

impl Turn<'_> {
    /// A local owner's lease starts again. One that is dead by the backup has resumed since, or it would hold nothing.
    pub(super) fn presume_owner_present(&mut self, lock: &Lock) {
        let (name, now_ms) = (&lock.terms.owner, self.now_ms());
        let is_doubted = |peer: &&Peer| peer.evidence() == Evidence::Dead || peer.renewed_ms < now_ms;
        let rests_on_a_local_peer = address::is_local(name) && lock.terms.process.is_none();
        if let Some(peer) = self.project.roster.get(name).filter(is_doubted).filter(|_| rests_on_a_local_peer) {
            self.put_peer(Peer { ended: None, renewed_ms: now_ms, ..peer.clone() });
        }
    }
}

impl View<'_> {
    pub(super) fn doubts_its_backup(&self) -> bool {
        self.project.shared && self.node.restore.stage != Stage::Over
    }

    /// Higher fences may have been given out for its resource, in the time that a restore discarded.
    pub(super) fn needs_a_fence(&self, lock: &Lock) -> bool {
        lock.fence().is_none_or(|fence| fence < self.node.restore.fence_floor)
    }

    /// For an answer that would be final, though the partner may know better.
    pub(super) fn check_backup_is_not_doubted(&self, code: Code, doubt: &str) -> Result<()> {
        if self.doubts_its_backup() {
            let why = "this node was restored from a backup and has not synced since";
            return Err(code.because(format!("{why}, so {doubt}; run `hccctl sync wait` and try again")));
        }
        Ok(())
    }
}
