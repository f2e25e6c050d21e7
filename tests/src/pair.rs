//! Sets up a pair for a test: two nodes with clones of one repository, and a relay between their daemons.

use std::{
    fs,
    net::SocketAddr,
    ops::Deref,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{Process, Relay, World, eventually, own_address};

/// A [`World`] whose daemon is the test's own child. Setting `daemon` to `None` kills it.
pub struct Node {
    pub daemon: Option<Process>,
    pub world: World,
}

impl Deref for Node {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Node {
    /// Starts a node whose repository is registered under the same project id as every other node's.
    pub fn with_clone() -> Self {
        let mut node = Self { daemon: None, world: World::fresh() };
        node.git(&node.repo, "remote add origin https://example.com/team/repo.git");
        node.restart();
        node.ok("init");
        node
    }

    /// Kills the daemon with SIGKILL and starts it again, on the fake clock if one has been set.
    pub fn restart(&mut self) {
        self.daemon = None;
        let has_set_clock = self.top.join("offset").exists();
        self.daemon = Some(if has_set_clock { self.daemon_on_set_clock(false) } else { self.world.daemon(&[]) });
    }

    pub fn process(&self) -> &Process {
        self.daemon.as_ref().unwrap()
    }

    /// Returns one field of `sync status`.
    pub fn sync(&self, field: &str) -> Value {
        self.ok("sync status")[field].take()
    }

    /// Runs `pair invite`. Returns the code, and the address that the daemon listens on.
    pub fn invite(&self, options: &str) -> (String, SocketAddr) {
        // Each invitation gets its own IP address, so that no other test takes the port while the daemon restarts.
        let listen = SocketAddr::from((own_address(), 0));
        let invitation = self.ok(&format!("pair invite --listen {listen} {options}"));
        (invitation["code"].as_str().unwrap().into(), invitation["listen"].as_str().unwrap().parse().unwrap())
    }

    /// Pairs `joiner` with this node as its home. Returns the relay that carries their link.
    pub fn adopt(&self, joiner: &World, options: &str) -> Relay {
        let (code, address) = self.invite(options);
        let relay = Relay::to(address);
        joiner.ok(&format!("pair join {code} --address {}", relay.address));
        relay
    }

    pub fn back_up(&self) -> PathBuf {
        let path = self.top.join(format!("backup-{}", uuid::Uuid::new_v4()));
        self.database().execute("VACUUM INTO ?", [path.to_str()]).unwrap();
        path
    }

    /// Kills the daemon, replaces its database with `backup`, and restarts it. With `None` it starts with no database.
    pub fn restore(&mut self, backup: Option<&Path>) {
        self.daemon = None;
        for extension in ["db", "db-wal", "db-shm"] {
            let _ = fs::remove_file(self.home.database().with_extension(extension));
        }
        backup.iter().for_each(|backup| _ = fs::copy(backup, self.home.database()).unwrap());
        self.restart();
    }

    /// Restarts the daemon with its clock `seconds` later, and lets the clock grace run out at sixty times the speed.
    pub fn let_pass(&mut self, seconds: i64) {
        let offset = |node: &Self| {
            let real = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
            node.ok("status")["now"].as_i64().unwrap() - real
        };
        let later = offset(self) + seconds;
        self.daemon = None;
        self.set_clock(&format!("{later:+} x60"));
        self.daemon = Some(self.daemon_on_set_clock(true));
        // Each write makes the daemon look at the clock, and runs after whatever was due.
        eventually("the grace is over", || {
            self.ok("heartbeat --peer timekeeper");
            self.ok("status")["clock_grace_active"] == false
        });
        self.ok("heartbeat --peer timekeeper");
        let reached = offset(self) + 2;
        self.daemon = None;
        self.set_clock(&format!("{reached:+}"));
        self.restart();
    }
}

impl World {
    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.home.database()).unwrap()
    }

    /// Counts rows in the database. `rows` is a table's name, which a `WHERE` clause may follow.
    pub fn count(&self, rows: &str) -> i64 {
        self.database().query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0)).unwrap()
    }

    /// Inserts messages into the only project, in one transaction. A running daemon does not learn that their numbers
    /// are taken.
    pub fn insert_messages(&self, db: &rusqlite::Connection, numbers: std::ops::Range<i64>) {
        let mut insert = db
            .prepare_cached(
                "INSERT INTO messages (uuid, project, number, position, sender, sender_node, recipient, kind,
                                       created_ms, body)
                 SELECT ?1, project, ?2, ?2, 'seed', id, 'all', 'note', clock_ms,
                        'The parser is ready for review; see the notes on message ' || ?2
                 FROM projects, node",
            )
            .unwrap();
        db.execute_batch("BEGIN IMMEDIATE").unwrap();
        numbers.for_each(|number| assert_eq!(insert.execute((uuid::Uuid::now_v7(), number)), Ok(1)));
        db.execute_batch("COMMIT").unwrap();
    }
}

/// Two paired nodes, whose link runs through a relay.
pub struct Pair {
    pub home: Node,
    pub joiner: Node,
    pub relay: Relay,
}

impl Pair {
    pub fn fresh() -> Self {
        Self::of(Node::with_clone(), Node::with_clone())
    }

    /// Pairs two nodes, and waits until they are in sync.
    pub fn of(home: Node, joiner: Node) -> Self {
        let pair = Self { relay: home.adopt(&joiner, ""), home, joiner };
        pair.settle();
        pair
    }

    pub fn both(&self) -> [&Node; 2] {
        [&self.home, &self.joiner]
    }

    /// Waits until each node has all of the other's rows.
    #[track_caller]
    pub fn settle(&self) {
        self.joiner.ok("sync wait");
    }

    /// Cuts the link, and waits until both nodes have noticed.
    pub fn cut(&self) {
        self.relay.cut();
        eventually("both nodes notice the cut", || {
            self.both()
                .iter()
                .all(|node| node.sync("connected") == false && node.ok("status")["partner"]["connected"] != true)
        });
    }

    /// Restores the link, waits for the sync, and asserts that the nodes hold the same rows.
    #[track_caller]
    pub fn mend(&self) {
        self.relay.mend();
        self.settle();
        assert_eq!(self.home.ok("sync verify")["equal"], true);
    }

    /// Returns one field of each row of a list, sorted, and asserts that both nodes give the same.
    #[track_caller]
    pub fn column(&self, line: &str, field: &str) -> Vec<String> {
        let [mut home, mut joiner] = self.both().map(|node| node.column(line, field));
        home.sort();
        joiner.sort();
        assert_eq!(home, joiner, "{line}");
        home
    }
}
