//! The one connection that writes. It collects a batch's rows, and puts them on disk with one commit.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
    sync::Arc,
};

use hcc_proto::Result;
use hcc_replica::Replica;
use rusqlite::{Connection, params_from_iter};

use crate::{
    domain::{ids::ProjectId, nodes::Nodes, time::WallTime},
    host,
    metrics::METRICS,
    store::{
        BUSY_TIMEOUT,
        by_number::ByNumber,
        capture::Capture,
        errors::{failed, replica_failed},
        query::{Decoded, Query, Row},
        search::backlog::Backlog,
        value::{Param, Value},
    },
};

/// A WAL that one large transaction or a slow reader made grow is cut back to this.
const WAL_KEPT_BYTES: i64 = 12 << 20;
/// The WAL's size in pages that starts a checkpoint. It is twice SQLite's default, so a busy page is copied to the main
/// file half as often.
const CHECKPOINT_AFTER_PAGES: i64 = 2000;

/// A table's name and columns, from which the writer builds its statements.
#[derive(Debug, PartialEq)]
pub struct Table {
    pub name: &'static str,
    /// The key's column names, separated by `", "`. A row lists its key's values first, then those of `rest`.
    pub key: &'static str,
    pub rest: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Change {
    Put,
    /// Deletes the rows whose keys start with the given columns.
    Delete,
    /// Deletes the rows whose keys are at most the given one.
    DeleteUpTo,
}

/// Changes of one kind to one table, which share a statement.
struct Run {
    table: &'static Table,
    change: Change,
    width: usize,
    values: Vec<Value>,
}

/// What the writer must know of the engine's state.
#[derive(Clone, Default)]
pub struct WriteContext {
    pub nodes: Arc<Nodes>,
    /// Whether this node has or had a partner, so that the replica library stamps its writes.
    pub has_ledger: bool,
    /// The time for those stamps.
    pub now: WallTime,
    /// The projects that are shared with a cluster, so that their changes become intents.
    pub clustered: Arc<BTreeSet<ProjectId>>,
}

impl WriteContext {
    /// Whether any lock or claim may have a confirmation. A node that was always alone has none.
    pub fn may_have_confirmations(&self) -> bool {
        self.has_ledger || !self.nodes.others.is_empty() || !self.clustered.is_empty()
    }
}

/// The write connection, with the changes that are queued for the open batch.
pub struct Writer {
    db: Connection,
    context: WriteContext,
    /// The replica is started by the first transaction that needs it, so that a daemon on a full disk still starts.
    replica: Option<Replica>,
    replica_seeds: fastrand::Rng,
    /// It is installed by the first transaction that needs it.
    capture: Option<Capture>,
    /// Whether the open transaction has installed it, so that a rollback removes its triggers.
    is_capture_new: bool,
    /// The projects that have got intents in the open transaction.
    has_intents: BTreeSet<ProjectId>,
    /// Whether the next transaction is to be synced, and whether the connection is set to do so.
    wants_sync: bool,
    syncs: bool,
    /// It hears which texts have changed, for the search index.
    search_backlog: Backlog,
    pending: Vec<Run>,
    sql: HashMap<(&'static str, Change, usize), String>,
    in_transaction: bool,
    rows_changed: u64,
}

impl Writer {
    /// Opens a database that is in the current format.
    pub fn open(path: &Path, search_backlog: Backlog) -> anyhow::Result<Self> {
        let mut db = Connection::open(path)?;
        db.busy_timeout(BUSY_TIMEOUT)?;
        db.pragma_update(None, "journal_mode", "WAL")?;
        db.pragma_update(None, "synchronous", "FULL")?;
        // On macOS a plain fsync stops at the drive's cache.
        db.pragma_update(None, "fullfsync", true)?;
        db.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_AFTER_PAGES)?;
        db.pragma_update(None, "journal_size_limit", WAL_KEPT_BYTES)?;
        search_backlog.follow(&mut db)?;
        Ok(Self { search_backlog, ..Self::new(db, u64::from_le_bytes(host::random_secret())) })
    }

    /// Wraps a connection. `seed` must differ from one start to the next, so that a restored node never reuses a stamp.
    pub fn new(db: Connection, seed: u64) -> Self {
        db.set_prepared_statement_cache_capacity(256);
        Self {
            db,
            context: WriteContext::default(),
            replica: None,
            replica_seeds: fastrand::Rng::with_seed(seed),
            capture: None,
            is_capture_new: false,
            has_intents: BTreeSet::new(),
            wants_sync: true,
            syncs: true,
            search_backlog: Backlog::default(),
            pending: Vec::new(),
            sql: HashMap::new(),
            in_transaction: false,
            rows_changed: 0,
        }
    }

    pub fn set_context(&mut self, context: WriteContext) {
        self.capture.iter().for_each(|capture| capture.watch(context.clustered.clone()));
        self.context = context;
    }

    /// Says whether commits wait for the disk. Rows that can be fetched again need not.
    pub fn set_synced(&mut self, wants_sync: bool) {
        self.wants_sync = wants_sync;
    }

    /// Says whether a commit may go on to checkpoint the WAL, which takes many times as long as the commit.
    pub fn allow_checkpoints(&mut self, is_allowed: bool) -> Result<()> {
        self.db
            .pragma_update(None, "wal_autocheckpoint", if is_allowed { CHECKPOINT_AFTER_PAGES } else { 0 })
            .map_err(failed)
    }

    pub fn context(&self) -> &WriteContext {
        &self.context
    }

    /// Inserts a row, or replaces the one with its key.
    pub(super) fn put<const N: usize>(&mut self, table: &'static Table, row: [Param; N]) {
        self.queue(table, Change::Put, row);
    }

    pub(super) fn delete<const N: usize>(&mut self, table: &'static Table, key_start: [Param; N]) {
        self.queue(table, Change::Delete, key_start);
    }

    pub(super) fn delete_up_to(&mut self, table: &'static Table, key: [Param; 1]) {
        self.queue(table, Change::DeleteUpTo, key);
    }

    /// Queues a change. Changes keep their order within a table, but not between tables.
    fn queue<const N: usize>(&mut self, table: &'static Table, change: Change, row: [Param; N]) {
        self.rows_changed += 1;
        let row = row.map(|param| param.resolve(&self.context.nodes));
        match self.pending.iter_mut().rfind(|run| run.table.name == table.name) {
            Some(run) if run.change == change && run.width == N => run.values.extend(row),
            _ => self.pending.push(Run { table, change, width: N, values: row.into() }),
        }
    }

    /// Returns the number of changes queued so far, so that a caller can tell whether some code queued any.
    pub fn rows_changed(&self) -> u64 {
        self.rows_changed
    }

    pub fn has_changes(&self) -> bool {
        self.in_transaction || !self.pending.is_empty()
    }

    /// Runs a query on the write connection, so that it sees this batch's changes.
    pub fn all<T>(&mut self, query: Query<T>) -> Result<Vec<T>> {
        self.flush()?;
        let Query { sql, params, decode } = query;
        let nodes = &*self.context.nodes;
        let mut statement = self.db.prepare_cached(&sql).map_err(failed)?;
        let values = params_from_iter(params.into_iter().map(|param| param.resolve(nodes)));
        let rows = statement.query_and_then(values, |row| decode(&Row::of_writer(row, nodes))).map_err(failed)?;
        rows.collect::<Decoded<_>>().map_err(failed)
    }

    pub fn optional<T>(&mut self, query: Query<T>) -> Result<Option<T>> {
        Ok(self.all(query)?.pop())
    }

    /// Runs a statement that always returns one row.
    pub fn one<T>(&mut self, query: Query<T>) -> Result<T> {
        self.optional(query)?.ok_or_else(|| failed(rusqlite::Error::QueryReturnedNoRows))
    }

    /// Returns the one row that has a number, or a failure that explains why there is none or several.
    pub fn by_number<T>(&mut self, lookup: ByNumber<T>) -> Result<T> {
        let ByNumber { rows, number } = lookup;
        match <[T; 1]>::try_from(self.all(rows)?) {
            Ok([row]) => Ok(row),
            Err(rows) => Err(number.not_one(rows.len(), self.all(number.successors())?)),
        }
    }

    /// Executes the queued changes in the batch's transaction, without committing.
    fn flush(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.begin()?;
        for run in std::mem::take(&mut self.pending) {
            let sql = self.sql.entry((run.table.name, run.change, run.width)).or_insert_with(|| run.sql());
            let mut statement = self.db.prepare_cached(sql).map_err(failed)?;
            // Rows go one by one, because for a statement of many rows SQLite makes a temporary table and journal.
            for row in run.values.chunks(run.width) {
                statement.execute(params_from_iter(row)).map_err(failed)?;
            }
        }
        Ok(())
    }

    fn begin(&mut self) -> Result<()> {
        if self.in_transaction {
            return Ok(());
        }
        if self.syncs != self.wants_sync {
            self.db
                .pragma_update(None, "synchronous", if self.wants_sync { "FULL" } else { "NORMAL" })
                .map_err(failed)?;
            self.syncs = self.wants_sync;
        }
        self.execute("BEGIN IMMEDIATE")?;
        self.in_transaction = true;
        if self.context.has_ledger {
            self.start_replica()?;
        }
        if !self.context.clustered.is_empty() {
            self.start_capture()?;
        }
        Ok(())
    }

    fn start_capture(&mut self) -> Result<()> {
        if self.capture.is_none() {
            let capture = Capture::install(&self.db).map_err(failed)?;
            capture.watch(self.context.clustered.clone());
            (self.capture, self.is_capture_new) = (Some(capture), true);
        }
        Ok(())
    }

    /// Runs `work` in the batch's transaction, after the changes so far have been stored as intents.
    pub(super) fn with_capture<T>(
        &mut self,
        work: impl FnOnce(&Connection, &Capture) -> hcc_replica::Result<T>,
    ) -> Result<T> {
        self.save_intents()?;
        self.with_capture_unsaved(work)
    }

    /// Like [`Self::with_capture`], but leaves the changes so far with the capture.
    pub(super) fn with_capture_unsaved<T>(
        &mut self,
        work: impl FnOnce(&Connection, &Capture) -> hcc_replica::Result<T>,
    ) -> Result<T> {
        self.begin()?;
        self.start_capture()?;
        self.flush()?;
        work(&self.db, self.capture.as_ref().expect("it was started above")).map_err(replica_failed)
    }

    fn save_intents(&mut self) -> Result<()> {
        self.flush()?;
        for touch in self.capture.as_ref().map(Capture::take).unwrap_or_default() {
            touch.store_as_intent(&self.db).map_err(failed)?;
            self.has_intents.insert(touch.project);
        }
        Ok(())
    }

    /// Starts the replica if need be, and moves its clock up to the present.
    fn start_replica(&mut self) -> Result<()> {
        if self.replica.is_none() {
            self.replica = Some(Replica::start(&self.db, self.replica_seeds.u64(..)).map_err(replica_failed)?);
        }
        hcc_replica::tick(&self.db, self.context.now.millis()).map_err(replica_failed)
    }

    /// Begins a transaction whose savepoint journal stays in memory instead of spilling to a temporary file. Use it
    /// only for a bounded amount of work. SQLite chooses the journal's place when the transaction begins.
    pub(super) fn begin_with_journal_in_memory(&mut self) -> Result<()> {
        // Changing this setting drops temporary triggers. Only a pair comes here, and it needs none.
        self.capture = None;
        self.db.pragma_update(None, "temp_store", "MEMORY").map_err(failed)?;
        let begun = self.begin();
        self.db.pragma_update(None, "temp_store", "DEFAULT").map_err(failed).and(begun)
    }

    /// Runs `work` on the connection in the batch's transaction, after the changes made so far.
    pub(super) fn write_with<T>(&mut self, work: impl FnOnce(&Connection) -> hcc_replica::Result<T>) -> Result<T> {
        self.begin()?;
        self.read_with(work)
    }

    /// Runs a read on the connection, so that it sees this batch's changes.
    pub(super) fn read_with<T>(&mut self, read: impl FnOnce(&Connection) -> hcc_replica::Result<T>) -> Result<T> {
        self.flush()?;
        read(&self.db).map_err(replica_failed)
    }

    /// Like [`Self::write_with`], for work that needs the replica.
    pub(super) fn with_replica<T>(
        &mut self,
        work: impl FnOnce(&Connection, &mut Replica) -> hcc_replica::Result<T>,
    ) -> Result<T> {
        self.begin()?;
        self.flush()?;
        self.start_replica()?;
        work(&self.db, self.replica.as_mut().expect("it was started above")).map_err(replica_failed)
    }

    /// Commits the batch, and returns once its changes are on disk. Returns the projects that it gave intents.
    pub fn commit(&mut self) -> Result<BTreeSet<ProjectId>> {
        if self.has_changes() {
            self.save_intents()?;
            let _timed = METRICS.commit_seconds.start_timer();
            self.execute("COMMIT")?;
            self.search_backlog.note_commit();
            (self.in_transaction, self.is_capture_new) = (false, false);
        }
        Ok(std::mem::take(&mut self.has_intents))
    }

    pub fn roll_back(&mut self) {
        self.pending.clear();
        self.has_intents.clear();
        self.capture.iter().for_each(|capture| drop(capture.take()));
        if std::mem::take(&mut self.is_capture_new) {
            self.capture = None;
        }
        if std::mem::take(&mut self.in_transaction) {
            // This transaction may have stored the replica's writer id, so the replica must start again.
            self.replica = None;
            // After some errors, such as a full disk, SQLite has rolled back already and refuses this.
            let _ = self.execute("ROLLBACK");
        }
    }

    /// Empties the WAL, unless a reader stays in it for longer than the busy timeout.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    }

    /// Returns a new writer on the same connection, which keeps its triggers and compiled statements.
    #[cfg(test)]
    pub fn restarted(self, seed: u64) -> Self {
        Self { capture: self.capture, syncs: self.syncs, ..Self::new(self.db, seed) }
    }

    pub fn into_connection(self) -> Connection {
        self.db
    }

    fn execute(&mut self, sql: &'static str) -> Result<()> {
        let mut statement = self.db.prepare_cached(sql).map_err(failed)?;
        statement.raw_query().next().map(drop).map_err(failed)
    }
}

impl Run {
    fn sql(&self) -> String {
        let Table { name, key, rest } = self.table;
        let values = format!("({})", vec!["?"; self.width].join(","));
        match self.change {
            Change::Put if rest.is_empty() => format!("INSERT OR IGNORE INTO {name} ({key}) VALUES {values}"),
            Change::Put => {
                let set: Vec<_> = rest.split(", ").map(|column| format!("{column} = excluded.{column}")).collect();
                format!(
                    "INSERT INTO {name} ({key}, {rest}) VALUES {values} ON CONFLICT DO UPDATE SET {}",
                    set.join(", ")
                )
            }
            Change::Delete => {
                let key_start: Vec<_> = key.split(", ").take(self.width).collect();
                format!("DELETE FROM {name} WHERE ({}) = {values}", key_start.join(", "))
            }
            Change::DeleteUpTo => format!("DELETE FROM {name} WHERE {key} <= ?"),
        }
    }
}
