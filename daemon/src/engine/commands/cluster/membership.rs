//! Joins and leaves a cluster, and shares projects with it.

use std::sync::Arc;

use hcc_proto::{Code, Result, pb};
use uuid::Uuid;

use crate::{
    domain::{
        cluster::{Membership, progress::Progress},
        ids::ProjectId,
        pairing::Pairing,
    },
    engine::{
        commands::{Work, cluster::deciding, settling},
        state::{status::NodeStatus, timers::Timer},
        transaction::Transaction,
    },
    store::{
        cluster::{
            intents::{self, Hold},
            losses, settings, waiters,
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
    pub cluster: Uuid,
    pub address: String,
    pub machine: Uuid,
    pub name: String,
}

impl Work for Enter {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        check_may_join(&tx.state().status)?;
        let (status, moving) = (tx.state().status.clone(), tx.state().shared_projects());
        let mut membership = status.membership.clone().unwrap_or_default();
        if let Some(partner) = &status.pairing.partner {
            membership.former_partner = Some(partner.node).filter(|_| !moving.is_empty());
            membership.apart_since.extend(moving.iter().map(|id| (*id, partner.cut_at.unwrap_or(tx.now().wall))));
        }
        let (cluster, address, machine) = (self.cluster, self.address.clone(), self.machine);
        tx.set_membership(Membership { cluster, address, machine, has_left: false, ..membership });
        tx.update_nodes(|nodes| nodes.name = self.name.clone());
        tx.hosts().failure = None;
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
    let apart_since = tx.state().status.cluster().and_then(|membership| membership.apart_since.get(&id).copied());
    let mut tx = tx.project(id)?;
    for waiter in tx.project().transient.waiters.clone().iter() {
        waiters::put(tx.store(), id, &waiter.request, waiter.place, waiter.since);
    }
    tx.update_progress(|progress| *progress = Progress { apart_since, ..Progress::first() });
    intents::hold_all(tx.store(), id, Hold::ForMerge)?;
    tx.node().add_clustered(id);
    tx.transient().link = Default::default();
    tx.want_head();
    Ok(())
}

/// Shares each of the cluster's projects that has a root here.
pub fn join_registered_projects(tx: &mut Transaction) -> Result<()> {
    let state = tx.state();
    let registered = state
        .roots
        .values()
        .copied()
        .filter(|id| state.status.cluster().is_some_and(|it| it.projects.contains_key(id)));
    Vec::from_iter(registered).into_iter().try_for_each(|id| share(tx, id))
}

/// Adds the cluster's project that has this id or name, so that a root can be linked to it.
pub fn add_offered_project(tx: &mut Transaction, wanted: &str) {
    let status = tx.state().status.clone();
    let offered = status.cluster().into_iter().flat_map(|membership| &membership.projects);
    for (id, name) in offered.filter(|(id, name)| *name == wanted || id.to_string() == wanted) {
        tx.add_project_if_new(*id, name);
    }
}

impl Work for pb::AckLossesRequest {
    type Reply = pb::Done;

    fn run(&self, tx: &mut Transaction) -> Result<pb::Done> {
        losses::mark_listed(tx.store(), self.up_to).map(|()| pb::Done {})
    }
}

/// Leaves the cluster. The projects stay as they are here, and the other hosts' peers count as dead.
pub struct Leave;

impl Work for Leave {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        let mut membership = check_is_member(&tx.state().status)?.clone();
        let projects = tx.state().status.clustered.clone();
        for id in projects.iter() {
            let mut tx = tx.project(*id)?;
            if let Some(numbering) = deciding::number_notices(&mut tx)? {
                tx.transient().link.numberings.add(numbering);
            }
            // These get no event, since they go on in the cluster, and this host may bring its events back there.
            for lock in tx.project().locks.clone().all().filter(|lock| !lock.terms.owner.is_local()) {
                tx.replace_lock(lock.grant);
            }
            if tx.project().cluster.is_some_and(|progress| progress.merges == 0) {
                membership.apart_since.insert(*id, tx.now());
            }
            tx.transient().link.cursor = None;
            Arc::make_mut(&mut tx.transient().waiters).retain(|waiter| waiter.answerer.is_some());
            tx.recheck_waiters();
        }
        tx.set_membership(Membership {
            has_left: true,
            projects: Default::default(),
            former_partner: None,
            ..membership
        });
        *tx.hosts() = Default::default();
        settings::forget_projects(tx.store())?;
        tx.reload()?;
        projects.iter().try_for_each(|id| settling::settle_numbers_and_grants(tx, *id))
    }
}
