//! A database in memory that outlasts its daemon, and whose commits can be made to fail.
//!
//! Parsing the schema and compiling statements would take most of a history's time. So a disk serves one history after
//! another, and hands out the same connections again.

use std::{
    cell::Cell,
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use futures_util::{FutureExt, future::BoxFuture};
use hcc_proto::Result;
use hcc_replica::Settings;
use rusqlite::{Connection, backup::Backup};
use tokio::sync::{Mutex, OwnedMutexGuard};
use uuid::Uuid;

use crate::{
    domain::{ids::NodeId, time::WallTime},
    store::{
        errors::replica_failed,
        maintenance::schema,
        replicated_tables::{CLUSTER_ONLY, REPLICATED, ReplicatedTable},
        replication::feed::{Feed, FeedItem},
        writer::Writer,
    },
    sync::feeds::Feeds,
};

pub struct Disk {
    /// SQLite keeps the database for as long as this connection is open.
    db: Connection,
    saved: Connection,
    commits_to_fail: Arc<AtomicU32>,
    /// The writer, while no daemon runs.
    idle_writer: Cell<Option<Writer>>,
    feeds: InlineFeeds,
}

impl Disk {
    pub fn new(node: NodeId, name: &str, now: WallTime) -> Self {
        // The name only keeps simulations on other threads apart. Nothing else depends on it.
        let uri = format!("file:/{}?vfs=memdb", Uuid::new_v4());
        let mut db = Connection::open(&uri).unwrap();
        schema::initialize(&mut db, node, name, now).unwrap();
        let (mut writer, commits_to_fail) = (Connection::open(&uri).unwrap(), Arc::<AtomicU32>::default());
        let to_fail = commits_to_fail.clone();
        // SQLite rolls back and reports an error when this hook returns true.
        let fails = move || to_fail.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_ok();
        writer.commit_hook(Some(fails)).unwrap();
        Self {
            feeds: InlineFeeds { uri, last: Arc::default() },
            db,
            saved: Connection::open_in_memory().unwrap(),
            commits_to_fail,
            idle_writer: Cell::new(Some(Writer::new(writer, 0))),
        }
    }

    /// Keeps the present contents for [`Self::reset`].
    pub fn save(&mut self) {
        Backup::new(&self.db, &mut self.saved).unwrap().step(-1).unwrap();
    }

    /// Puts the saved contents back.
    pub fn reset(&mut self) {
        let version: i64 = self.db.pragma_query_value(None, "schema_version", |row| row.get(0)).unwrap();
        Backup::new(&self.saved, &mut self.db).unwrap().step(-1).unwrap();
        // The copy has the same schema. With the same version too, the other connections keep their statements.
        self.db.pragma_update(None, "schema_version", version).unwrap();
    }

    pub fn fail_next_commits(&self, count: u32) {
        self.commits_to_fail.store(count, Relaxed);
    }

    pub fn take_writer(&self, seed: u64) -> Writer {
        self.idle_writer.take().expect("one daemon runs at a time").restarted(seed)
    }

    pub fn return_writer(&self, writer: Writer) {
        self.idle_writer.set(Some(writer));
    }

    pub fn feeds(&self) -> Box<dyn Feeds> {
        Box::new(self.feeds.clone())
    }

    /// Returns the names of the notes, messages and tasks that the agents wrote.
    pub fn written_rows(&self) -> Vec<String> {
        let sql = "SELECT key FROM notes UNION ALL SELECT body FROM messages WHERE kind = 'note'
                   UNION ALL SELECT value FROM task_fields WHERE field = 'title'";
        self.db.prepare_cached(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(|row| row.unwrap()).collect()
    }

    pub fn pair_digest(&self) -> String {
        format!("{:?}", hcc_replica::digests(&self.db).unwrap())
    }

    /// Returns a digest of each table that a cluster shares.
    pub fn cluster_digest(&self) -> String {
        let digest = |table: &ReplicatedTable| {
            let mut query = self.db.prepare_cached(&format!("SELECT * FROM {}", table.name)).unwrap();
            let encoded =
                query.query_map([], |row| hcc_replica::Cell::all_of(row).map(hcc_replica::encode_row)).unwrap();
            let rows = BTreeSet::from_iter(encoded.map(|row| row.unwrap()));
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&rows);
            if rows.is_empty() { String::new() } else { format!("{} {} {hash:x}; ", table.name, rows.len()) }
        };
        REPLICATED.iter().chain(&CLUSTER_ONLY).map(digest).collect()
    }
}

/// Reads feeds on the simulation's own thread.
#[derive(Clone)]
struct InlineFeeds {
    uri: String,
    /// The feed that was read last. The next one takes over its connection.
    last: Arc<std::sync::Mutex<Option<Arc<Mutex<Feed>>>>>,
}

impl Feeds for InlineFeeds {
    fn open(&self, settings: Settings, offers_projects: bool) -> BoxFuture<'_, Result<Feed>> {
        let last = self.last.lock().unwrap().take().and_then(Arc::into_inner);
        let db = last.map_or_else(|| Connection::open(&self.uri).unwrap(), |feed| feed.into_inner().into_connection());
        db.set_prepared_statement_cache_capacity(64);
        std::future::ready(Feed::new(db, settings, offers_projects).map_err(replica_failed)).boxed()
    }

    fn next(&self, mut feed: OwnedMutexGuard<Feed>) -> BoxFuture<'_, Result<FeedItem>> {
        *self.last.lock().unwrap() = Some(OwnedMutexGuard::mutex(&feed).clone());
        std::future::ready(feed.next()).boxed()
    }
}
