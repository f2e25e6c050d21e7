//! Keeps the guarantees about locks after a restore from a backup.
//!
//! The backup may lack grants, renewals and releases that the partner knows of. So until it has synced, a restored node
//! makes only provisional grants, and suspends a lock whose lease has run out instead of ending it.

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

/// Prepares a restored database at the daemon's first start on it. It runs before any lease or exit is handled.
pub fn start_from_backup(tx: &mut Transaction) -> Result<()> {
    tx.set_restore_stage(Stage::Unsynced);
    tx.each_project(|tx| {
        // The bindings come from the database that was replaced, and so are newer than the peers' rows.
        let has_resumed = |peer: &&Peer| peer.ended.is_some() && peer.open_bindings().next().is_some();
        for peer in tx.project().roster.clone().local().filter(has_resumed) {
            tx.put_peer(Peer { ended: None, ..peer.clone() });
        }
        // This renewal stays in memory, because its rows would overwrite the more recent ones that the partner has.
        let now = tx.now();
        for peer in local_holders(tx.project()) {
            tx.unstored_roster().set_times(&peer.id, peer.last_seen_at, now);
        }
        Ok(())
    })?;
    if tx.state().authority(ProjectId::NONE).is_paired() { Ok(()) } else { finish(tx) }
}

/// Ends the recovery from a restore. Call it once this node has synced with its partner, or has no partner.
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

/// Adopts the partner's copy of a local peer, which this node wrote after the backup was made. A peer with an open
/// binding is kept alive, even if that copy says that it ended.
pub fn adopt_own_peer(tx: &mut ProjectTx, mut peer: Peer) {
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
