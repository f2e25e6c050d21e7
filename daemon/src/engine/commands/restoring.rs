//! Keeps the promises about locks across a restore. The backup may lack grants, renewals and releases that the partner
//! knows of. So until it has synced, a node makes nothing firm and ends no lock by its lease. That goes for all its
//! projects, since any may have been shared after the backup.

use hcc_proto::{Code, Result};
use serde_json::json;

use crate::{
    domain::{
        peers::{Evidence, Peer},
        restore::Stage,
    },
    engine::{
        core::{Core, Node},
        turn::Turn,
    },
    store,
};

impl Core {
    /// Before any lease or exit is looked at.
    pub(super) async fn start_from_backup(&mut self) -> Result<()> {
        self.node.reach(Stage::Unsynced);
        self.each_project(|turn| {
            // Its bindings are the replaced database's.
            let has_resumed = |peer: &&Peer| peer.ended.is_some() && peer.open_bindings().next().is_some();
            for peer in turn.project.roster.local().filter(has_resumed).cloned().collect::<Vec<_>>() {
                turn.put_peer(Peer { ended: None, ..peer });
            }
            // In memory alone, or these rows would beat the later ones that the partner has.
            for (name, last_seen_ms) in turn.local_holders() {
                turn.project.roster.set_times(&name, last_seen_ms, turn.now_ms());
            }
        });
        if self.node.partner.pairing.role().is_none() {
            self.stop_doubting_the_backup().await?;
        }
        Ok(())
    }

    /// This node has all that its partner knows, or has no partner.
    pub(super) async fn stop_doubting_the_backup(&mut self) -> Result<()> {
        if !self.node.doubts_its_backup() {
            return Ok(());
        }
        self.node.reach(Stage::Over);
        self.node.next_lease_end_ms = 0;
        for project in self.live.projects.values_mut() {
            Turn::new(project, &mut self.node).finish_restore().await?;
        }
        Ok(())
    }
}

impl Turn<'_> {
    async fn finish_restore(&mut self) -> Result<()> {
        let project = self.project.id;
        for lock in std::mem::take(&mut self.project.lapsed_locks).all() {
            self.free_lock(lock, "lock.expired", json!({}));
        }
        for grant in store::locks::released_early(self.db().await?, project).await? {
            if let Some(lock) = self.project.locks.get(grant).cloned() {
                self.free_lock(&lock, "lock.released", json!({"force": false}));
            }
        }
        self.node.store.delete_early_releases(project);
        self.local_holders().iter().for_each(|(name, _)| self.renew_leases_of(name));
        self.project.version += 1;
        self.settle_every_grant().await?;
        self.serve_waiters();
        Ok(())
    }

    /// Each with when it was last seen.
    fn local_holders(&self) -> Vec<(String, i64)> {
        let holds = |peer: &&Peer| peer.evidence() != Evidence::Dead && self.project.locks.count_of(&peer.name) > 0;
        self.project.roster.local().filter(holds).map(|peer| (peer.name.clone(), peer.last_seen_ms)).collect()
    }

    /// One of this node's own peers, as it described it after the backup. Only its processes are better evidence.
    pub(super) fn recall_peer(&mut self, mut peer: Peer) {
        peer.ended = peer.ended.filter(|_| peer.open_bindings().next().is_none());
        for process in peer.watched_processes() {
            if let Err(failure) = self.watch(process) {
                tracing::warn!(%failure, peer = peer.name, "its exit will be missed");
            }
        }
        self.put_peer(peer);
    }
}

impl Node {
    fn reach(&mut self, stage: Stage) {
        self.restore.stage = stage;
        self.store.put_restore(self.restore);
    }

    pub(super) fn doubts_its_backup(&self) -> bool {
        self.restore.stage != Stage::Over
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
