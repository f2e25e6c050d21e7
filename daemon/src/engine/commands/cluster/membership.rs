//! Joins and leaves a cluster, and shares projects with it.

use std::sync::Arc;

use hcc_proto::{Code, Result};

use crate::{
    domain::{
        cluster::{Membership, progress::Progress},
        ids::ProjectId,
        pairing::Pairing,
    },
    engine::state::timers::Timer,
    engine::{
        commands::{Work, cluster::deciding, settling},
        state::status::NodeStatus,
        transaction::Transaction,
    },
    store::{
        cluster::{
            intents::{self, Hold},
            settings, waiters,
        },
        replication::ledger,
    },
};

pub fn check_may_join(status: &NodeStatus) -> Result<()> {
    status.pairing.check_unpaired(
        "to move the pair to a cluster, run `hccctl sync wait`, and then on both nodes `hccctl pair remove` and \
         `hccctl cluster join`",
    )
}

pub fn check_is_member(status: &NodeStatus) -> Result<&Membership> {
    status
        .cluster()
        .ok_or_else(|| Code::BadState.because("this node is in no cluster; see `hccctl cluster join --help`"))
}

/// Stores the membership, after the database has accepted this node under `name`. The projects that it shared with a
/// former partner move to the cluster.
pub struct Enter {
    pub membership: Membership,
    pub name: String,
}

impl Work for Enter {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        check_may_join(&tx.state().status)?;
        tx.set_membership(self.membership.clone());
        tx.update_nodes(|nodes| nodes.name = self.name.clone());
        tx.hosts().failure = None;
        let moving = tx.state().shared_projects();
        moving.iter().for_each(|project| tx.unshare(*project));
        if tx.state().status.pairing.has_ledger() {
            ledger::reset(tx.store())?;
        }
        tx.update_pairing(|pairing| *pairing = Pairing::default());
        tx.timers().clear(Timer::PruneTombstones);
        moving.into_iter().try_for_each(|project| share(tx, project))?;
        // That brings back the former partner's suspended locks, which the cluster's rules judge from now on.
        tx.reload()
    }
}

/// Shares a project with the cluster, unless it is shared already.
pub fn share(tx: &mut Transaction, id: ProjectId) -> Result<()> {
    if tx.state().is_clustered(id) {
        return Ok(());
    }
    let mut tx = tx.project(id)?;
    for waiter in tx.project().transient.waiters.clone().iter() {
        waiters::put(tx.store(), id, &waiter.request, waiter.place, waiter.since);
    }
    tx.update_progress(|progress| *progress = Progress::first());
    intents::hold_all(tx.store(), id, Hold::ForMerge)?;
    tx.node().add_clustered(id);
    tx.transient().link = Default::default();
    tx.want_head();
    Ok(())
}

/// Shares each of the cluster's projects that has a root here.
pub fn join_registered_projects(tx: &mut Transaction) -> Result<()> {
    let state = tx.state();
    let registered = state.roots.values().copied().filter(|id| state.hosts.projects.contains_key(id));
    Vec::from_iter(registered).into_iter().try_for_each(|id| share(tx, id))
}

/// Adds the cluster's project that has this id or name, so that a root can be linked to it.
pub fn add_offered_project(tx: &mut Transaction, wanted: &str) {
    let hosts = tx.state().hosts.clone();
    for (id, name) in hosts.projects.iter().filter(|(id, name)| *name == wanted || id.to_string() == wanted) {
        tx.add_project_if_new(*id, name);
    }
}

/// Leaves the cluster. The projects stay as they are here, and the other hosts' peers count as dead.
pub struct Leave;

impl Work for Leave {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        let membership = check_is_member(&tx.state().status)?.clone();
        let projects = tx.state().status.clustered.clone();
        for id in projects.iter() {
            let mut tx = tx.project(*id)?;
            if let Some(numbering) = deciding::number_notices(&mut tx)? {
                tx.transient().link.numberings.add(numbering);
            }
            tx.transient().link.cursor = None;
            Arc::make_mut(&mut tx.transient().waiters).retain(|waiter| waiter.answerer.is_some());
            tx.recheck_waiters();
        }
        tx.set_membership(Membership { has_left: true, ..membership });
        *tx.hosts() = Default::default();
        settings::forget_projects(tx.store())?;
        tx.reload()?;
        projects.iter().try_for_each(|id| settling::settle_numbers_and_grants(tx, *id))
    }
}
