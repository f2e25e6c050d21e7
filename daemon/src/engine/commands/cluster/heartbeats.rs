//! Takes in what a heartbeat has found: which hosts are silent, and which projects have news.

use hcc_proto::{Failure, Result};

use crate::{
    domain::{
        cluster::Membership,
        hosts::{HostRow, HostState, Hosts},
        ids::NodeId,
        time::{Now, WallTime},
    },
    engine::{
        commands::{
            Work,
            cluster::{membership, queue},
            replication,
        },
        state::{State, project::Project, signals::Topic},
        transaction::Transaction,
    },
    store::cluster::database::Overview,
};

/// Notes a heartbeat that has succeeded.
pub struct NoteBeat {
    pub sent_at: Now,
    pub overview: Overview,
}

impl Work for NoteBeat {
    type Reply = ();

    fn run(&self, tx: &mut Transaction) -> Result<()> {
        let Overview { hosts, heads, now_us } = &self.overview;
        let Some(known) = tx.state().status.cluster().cloned() else { return Ok(()) };
        learn_names(tx, hosts)?;
        update_hosts(tx, |known| known.note_heartbeat(hosts, *now_us, self.sent_at))?;
        // A project whose first upload has not been committed is not there yet.
        let projects = heads.iter().filter(|it| it.last.version > 0).map(|it| (it.project, it.name.clone())).collect();
        if projects != known.projects {
            tx.set_membership(Membership { projects, ..known });
        }
        membership::join_registered_projects(tx)?;
        for id in tx.state().status.clustered.clone().iter().copied() {
            let mut tx = tx.project(id)?;
            let progress = tx.project().cluster.unwrap_or_default();
            if heads.iter().any(|head| head.project == id && progress.is_at(head))
                && !tx.project().transient.link.went_back
            {
                tx.transient().link.confirm(self.sent_at);
            } else {
                tx.transient().link.is_behind = true;
            }
            if !silent_holders(tx.view().state, tx.project()).is_empty() {
                tx.want_head();
            }
            tx.node().raise(Topic::Cluster(id));
        }
        Ok(())
    }
}

/// Notes that the database cannot be used.
pub fn note_failure(tx: &mut Transaction, failure: &Failure) -> Result<()> {
    if tx.state().status.cluster().is_none() {
        return Ok(());
    }
    if tx.state().hosts.failure.as_ref() != Some(failure) {
        tracing::warn!(why = %failure, "the cluster cannot be used");
    }
    update_hosts(tx, |hosts| hosts.note_failure(failure.clone()))
}

/// Notes the hosts' rows that came with a page or a lock. A row that names an unknown node would count as this node's.
pub fn note_rows(tx: &mut Transaction, rows: &[HostRow], now_us: i64) -> Result<()> {
    learn_names(tx, rows)?;
    let now = tx.now().wall;
    update_hosts(tx, |hosts| hosts.note_rows(rows, now_us, now))
}

fn learn_names(tx: &mut Transaction, rows: &[HostRow]) -> Result<()> {
    let known = tx.state().status.nodes.clone();
    let is_news = |row: &&HostRow| match known.others.get(&row.id) {
        _ if row.id == known.id => false,
        Some(name) => *name != row.name && row.state == HostState::Joined && !is_taken(rows, row, &known.name),
        None => true,
    };
    let news = Vec::from_iter(rows.iter().filter(is_news));
    if news.is_empty() {
        return Ok(());
    }
    tx.update_nodes(|nodes| {
        for row in news {
            if row.state == HostState::Joined && !is_taken(rows, row, &known.name) {
                nodes.add_partner(row.id, &row.name);
            } else {
                nodes.add_if_new(row.id, &row.name);
            }
        }
    });
    // The addresses in memory hold the nodes' names.
    let is_renamed = known.others.iter().any(|(id, name)| tx.state().status.nodes.others.get(id) != Some(name));
    if is_renamed {
        tx.reload()?;
        queue::reload_all(tx)?;
    }
    Ok(())
}

/// Whether another member has the same name. That can happen after the database has gone back.
fn is_taken(rows: &[HostRow], row: &HostRow, own_name: &str) -> bool {
    row.name == own_name
        || rows.iter().any(|it| it.id != row.id && it.name == row.name && it.state == HostState::Joined)
}

/// Changes what is known of the hosts. If one has fallen silent or come back, so have its peers and waiters.
fn update_hosts(tx: &mut Transaction, change: impl FnOnce(&mut Hosts)) -> Result<()> {
    let before = tx.state().hosts.clone();
    change(tx.hosts());
    let after = &tx.state().hosts;
    if after.all().any(|node| before.contact(node, WallTime::EPOCH) != after.contact(node, WallTime::EPOCH)) {
        replication::reload_partners_peers(tx)?;
        queue::reload_all(tx)?;
    }
    Ok(())
}

/// Returns the hosts that have left with a lock, or have been silent for longer than one of their locks lasts.
pub fn silent_holders(state: &State, project: &Project) -> Vec<NodeId> {
    let nodes = &state.status.nodes;
    let mut silent =
        Vec::from_iter(state.hosts.all().filter(|node| *node != nodes.id && state.hosts.has_outlasted(*node, 0)));
    silent.retain(|node| {
        project
            .locks
            .all()
            .any(|lock| nodes.node_of(&lock.terms.owner) == *node && state.hosts.has_outlasted(*node, lock.ttl_ms()))
    });
    silent
}
