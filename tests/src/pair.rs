//! Two scratch homes with clones of one repository, and a relay between their daemons.

use std::{
    fs,
    net::SocketAddr,
    ops::Deref,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{Process, Relay, World, eventually, own_address};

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
    /// Its repository is registered, under the same id as every other node's.
    pub fn with_clone() -> Self {
        let mut node = Self { daemon: None, world: World::fresh() };
        node.git(&node.repo, "remote add origin https://example.com/team/repo.git");
        node.restart();
        node.ok("init");
        node
    }

    /// With SIGKILL. It runs on a set clock once one has been set.
    pub fn restart(&mut self) {
        self.daemon = None;
        let has_set_clock = self.top.join("offset").exists();
        self.daemon = Some(if has_set_clock { self.daemon_on_set_clock(false) } else { self.world.daemon(&[]) });
    }

    pub fn process(&self) -> &Process {
        self.daemon.as_ref().unwrap()
    }

    pub fn sync(&self, field: &str) -> Value {
        self.ok("sync status")[field].take()
    }

    /// Returns the code, and where it listens.
    pub fn invite(&self, options: &str) -> (String, SocketAddr) {
        // Each gets an address of its own, so that no other test takes its port while its daemon restarts.
        let listen = SocketAddr::from((own_address(), 0));
        let invitation = self.ok(&format!("pair invite --listen {listen} {options}"));
        (invitation["code"].as_str().unwrap().into(), invitation["listen"].as_str().unwrap().parse().unwrap())
    }

    /// Returns the way between them.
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

    /// `None` wipes it.
    pub fn restore(&mut self, backup: Option<&Path>) {
        self.daemon = None;
        for extension in ["db", "db-wal", "db-shm"] {
            let _ = fs::remove_file(self.home.database().with_extension(extension));
        }
        backup.iter().for_each(|backup| _ = fs::copy(backup, self.home.database()).unwrap());
        self.restart();
    }

    /// Restarts it that much later, and lets the clock grace run out at sixty times the speed.
    pub fn let_pass(&mut self, seconds: i64) {
        let offset = |node: &Self| {
            let real = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
            node.ok("status")["now"].as_i64().unwrap() - real
        };
        let later = offset(self) + seconds;
        self.daemon = None;
        self.set_clock(&format!("{later:+} x60"));
        self.daemon = Some(self.daemon_on_set_clock(true));
        // Each write makes it look at the clock, and comes after whatever was due.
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

    pub fn count(&self, rows: &str) -> i64 {
        self.database().query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0)).unwrap()
    }

    /// Inserts messages, in one transaction, in the only project. A running daemon does not know of their numbers.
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

pub struct Pair {
    pub home: Node,
    pub joiner: Node,
    pub relay: Relay,
}

impl Pair {
    pub fn fresh() -> Self {
        Self::of(Node::with_clone(), Node::with_clone())
    }

    pub fn of(home: Node, joiner: Node) -> Self {
        let pair = Self { relay: home.adopt(&joiner, ""), home, joiner };
        pair.settle();
        pair
    }

    pub fn both(&self) -> [&Node; 2] {
        [&self.home, &self.joiner]
    }

    #[track_caller]
    pub fn settle(&self) {
        self.joiner.ok("sync wait");
    }

    /// Returns once both have noticed.
    pub fn cut(&self) {
        self.relay.cut();
        eventually("both nodes notice the cut", || {
            self.both()
                .iter()
                .all(|node| node.sync("connected") == false && node.ok("status")["partner"]["connected"] != true)
        });
    }

    /// Afterwards the nodes hold the same rows.
    #[track_caller]
    pub fn mend(&self) {
        self.relay.mend();
        self.settle();
        assert_eq!(self.home.ok("sync verify")["equal"], true);
    }

    /// One field of a list, which is the same on both nodes.
    #[track_caller]
    pub fn column(&self, line: &str, field: &str) -> Vec<String> {
        let [mut home, mut joiner] = self.both().map(|node| node.column(line, field));
        home.sort();
        joiner.sort();
        assert_eq!(home, joiner, "{line}");
        home
    }
}
