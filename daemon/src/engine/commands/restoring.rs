//! Keeps the promises about locks across a restore.
//!
//! The backup may lack grants, renewals and releases that the partner knows of. So until it has synced, a restored node
//! makes nothing firm and only suspends a lock whose lease has run out.

use hcc_proto::Result;

use crate::{
    domain::{
        ids::ProjectId,
        locks::lifetime::EndReason,
        peers::{Evidence, Peer},
        restore::Stage,
        time::WallTime,
    },
    engine::{
        commands::settling,
        state::project::Project,
        transaction::{Transaction, project::ProjectTx},
    },
    store::{read, write},
};

/// Prepares a database on which no daemon has run since its restore. It runs before any lease or exit is looked at.
pub fn start_from_backup(tx: &mut Transaction) -> Result<()> {
    tx.set_restore_stage(Stage::Unsynced);
    tx.each_project(|tx| {
        // The bindings come from the database that was replaced, and so are newer than the peers' rows.
        let has_resumed = |peer: &&Peer| peer.ended.is_some() && peer.open_bindings().next().is_some();
        for peer in tx.project().roster.clone().local().filter(has_resumed) {
            tx.put_peer(Peer { ended: None, ..peer.clone() });
        }
        // This renewal stays in memory, or its rows would beat the later ones that the partner has.
        let now = tx.now();
        for peer in local_holders(tx.project()) {
            tx.unstored_roster().set_times(&peer.id, peer.last_seen_at, now);
        }
        Ok(())
    })?;
    if tx.state().authority(ProjectId::NONE).is_paired() { Ok(()) } else { finish(tx) }
}

/// Ends the time after a restore, once this node has all that its partner knows, or has no partner.
pub fn finish(tx: &mut Transaction) -> Result<()> {
    if !tx.state().authority(ProjectId::NONE).awaits_sync_after_restore() {
        return Ok(());
    }
    tx.set_restore_stage(Stage::Over);
    tx.timers().review_leases_by(WallTime::EPOCH);
    tx.each_project(|tx| {
        let project = tx.id();
        for lock in tx.project().suspended_locks.clone().all() {
            tx.end_lock(lock, &EndReason::Expired);
        }
        for grant in tx.store().all(read::locks::released_early(project))? {
            if let Some(lock) = tx.project().locks.get(grant).cloned() {
                tx.end_lock(&lock, &EndReason::Released);
            }
        }
        write::locks::delete_early_releases(tx.store(), project);
        for peer in local_holders(tx.project()) {
            tx.renew_leases_of(&peer.id);
        }
        settling::settle_every_grant(tx)
    })
}

fn local_holders(project: &Project) -> Vec<Peer> {
    let holds = |peer: &&Peer| peer.evidence() != Evidence::Dead && project.locks.count_of(&peer.id) > 0;
    project.roster.local().filter(holds).cloned().collect()
}

/// Takes one of this node's own peers as this node described it after the backup. Only its processes are better
/// evidence than that.
pub fn recall_peer(tx: &mut ProjectTx, mut peer: Peer) {
    if peer.open_bindings().next().is_some() {
        peer.ended = None;
    }
    for process in peer.watched_processes() {
        if let Err(failure) = tx.watch(process) {
            tracing::warn!(%failure, peer = %peer.id, "its exit will be missed");
        }
    }
    tx.put_peer(peer);
}
