//! Sets up a cluster for a test: hosts with clones of one repository, each with a relay to one PostgreSQL.

use std::ops::Deref;

use serde_json::Value;

use crate::{Node, Relay, eventually, postgres::Postgres};

/// The tables whose rows all hosts must agree on.
const SHARED_TABLES: &str = "tasks task_fields task_states task_endings task_claims claim_states task_dependencies \
                             task_board locks lock_waiters messages deliveries notes handoffs events peers";

pub struct Host {
    pub node: Node,
    pub relay: Relay,
    pub name: String,
}

impl Deref for Host {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl Host {
    pub fn join(node: Node, postgres: &Postgres) -> Self {
        let relay = Relay::to(postgres.address);
        let joined = node.ok(&format!("cluster join {}", Postgres::url_at(relay.address)));
        Self { name: joined["node"].as_str().unwrap().into(), node, relay }
    }

    /// Returns one field of `cluster status`.
    pub fn cluster(&self, field: &str) -> Value {
        self.ok("cluster status")[field].take()
    }

    /// Cuts the host off from the database, and waits until it has noticed.
    pub fn cut(&self) {
        self.relay.cut();
        eventually("the host notices the cut", || {
            self.run("cluster wait --timeout 1").code != Some(0) && self.cluster("connected") == false
        });
    }
}

/// Returns a digest of the rows that a node shares. The times of peers' last calls are left out, since they are stored
/// some seconds late.
pub fn digest(world: &crate::World) -> String {
    let (db, mut hasher) = (world.database(), std::hash::DefaultHasher::new());
    let digest = |table: &str| {
        let columns = if table == "peers" { "node, name, kind, role, evidence" } else { "*" };
        let mut query = db
            .prepare(&format!("SELECT {columns} FROM {table} WHERE project IN (SELECT project FROM cluster_projects)"))
            .unwrap();
        let text = |row: &rusqlite::Row| {
            Ok(format!("{:?}", Vec::from_iter((0..row.as_ref().column_count()).map(|column| row.get_ref(column)))))
        };
        let mut rows = Vec::from_iter(query.query_map([], text).unwrap().map(Result::unwrap));
        rows.sort();
        std::hash::Hash::hash(&rows, &mut hasher);
        format!("{table} {} {:x}", rows.len(), std::hash::Hasher::finish(&hasher))
    };
    Vec::from_iter(SHARED_TABLES.split_whitespace().map(digest)).join(", ")
}

pub struct Cluster<const N: usize> {
    pub hosts: [Host; N],
    pub postgres: Postgres,
}

impl<const N: usize> Cluster<N> {
    pub fn fresh() -> Self {
        Self::of(std::array::from_fn(|_| Node::with_clone()), Postgres::start())
    }

    /// Joins the nodes. The first shares its project, and the others follow.
    pub fn of(nodes: [Node; N], postgres: Postgres) -> Self {
        let cluster = Self { hosts: nodes.map(|node| Host::join(node, &postgres)), postgres };
        cluster.hosts[0].ok("project share");
        cluster.settle();
        cluster
    }

    /// Waits until every host has all that any had.
    #[track_caller]
    pub fn settle(&self) {
        for host in self.hosts.iter().chain(&self.hosts) {
            host.ok("cluster wait");
        }
    }

    /// Waits until all hosts hold the same rows.
    #[track_caller]
    pub fn agree(&self) {
        let mut last = Vec::new();
        for _ in 0..5 {
            self.settle();
            last = Vec::from_iter(self.hosts.iter().map(|host| digest(host)));
            if last.iter().all(|digest| *digest == last[0]) {
                return;
            }
        }
        panic!("the hosts differ: {last:#?}");
    }

    /// Returns one field of each row of a list, sorted, and asserts that all hosts give the same.
    #[track_caller]
    pub fn column(&self, line: &str, field: &str) -> Vec<String> {
        let mut lists = self.hosts.each_ref().map(|host| host.column(line, field));
        lists.iter_mut().for_each(|list| list.sort());
        assert!(lists.iter().all(|list| *list == lists[0]), "{line}: {lists:?}");
        lists[0].clone()
    }
}
