//! The one write connection. It collects a batch's rows and writes them on the daemon's own thread: through sqlx each
//! statement would cost two thread hops.

use std::collections::HashMap;

use hcc_proto::Result;
use hcc_replica::Replica;
use rusqlite::types::{ToSqlOutput, ValueRef};
use sqlx::Connection;
use uuid::Uuid;

use crate::{
    domain::nodes::Nodes,
    metrics::METRICS,
    store::{Db, errors::failed, node, replication::ledger::replica_failed},
};

/// More mean many callers. Then sqlx's thread commits, and this one reads their next requests meanwhile.
const FEW_ROWS: u64 = 24;

#[derive(Debug, PartialEq)]
pub struct Table {
    pub name: &'static str,
    /// Column names, separated by `", "`. A row is its key, then the rest.
    pub key: &'static str,
    pub rest: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Change {
    Put,
    /// By the first columns of the key.
    Delete,
}

struct Run {
    table: &'static Table,
    change: Change,
    width: usize,
    values: Vec<Value>,
}

pub struct Writer {
    /// The same connection as `db`, for work that is too many small statements for sqlx. It must be dropped first.
    direct: rusqlite::Connection,
    db: Db,
    /// sqlx's thread may still be finishing a statement on it.
    is_lent: bool,
    pub nodes: Nodes,
    /// As the stored pairing says.
    pub has_ledger: bool,
    /// The time for those stamps.
    pub now_ms: i64,
    /// Started by the first transaction, so that a daemon on a full disk still starts.
    replica: Option<Replica>,
    pending: Vec<Run>,
    sql: HashMap<(&'static str, Change, usize), String>,
    in_transaction: bool,
    rows_changed: u64,
    rows_committed: u64,
}

impl Writer {
    pub async fn new(mut db: Db) -> Result<Self> {
        let handle = db.lock_handle().await.map_err(failed)?.as_raw_handle();
        // SAFETY: `direct` does not own the handle, is dropped before `db`, and is used only after `take_back`.
        #[expect(unsafe_code)]
        let direct = unsafe { rusqlite::Connection::from_handle(handle.as_ptr()) }.map_err(failed)?;
        direct.set_prepared_statement_cache_capacity(256);
        Ok(Self {
            direct,
            nodes: node::all(&mut db).await?,
            db,
            is_lent: true,
            has_ledger: false,
            now_ms: 0,
            replica: None,
            pending: Vec::new(),
            sql: HashMap::new(),
            in_transaction: false,
            rows_changed: 0,
            rows_committed: 0,
        })
    }

    pub fn put<const N: usize>(&mut self, table: &'static Table, row: [Value; N]) {
        self.queue(table, Change::Put, row);
    }

    pub fn delete<const N: usize>(&mut self, table: &'static Table, key_start: [Value; N]) {
        self.queue(table, Change::Delete, key_start);
    }

    /// Changes keep their order within a table. Between tables it does not matter.
    fn queue<const N: usize>(&mut self, table: &'static Table, change: Change, row: [Value; N]) {
        self.rows_changed += 1;
        match self.pending.iter_mut().rfind(|run| run.table.name == table.name) {
            Some(run) if run.change == change && run.width == N => run.values.extend(row),
            _ => self.pending.push(Run { table, change, width: N, values: row.into() }),
        }
    }

    /// Rises with every change, so that a caller can tell whether some code made any.
    pub fn rows_changed(&self) -> u64 {
        self.rows_changed
    }

    pub fn has_changes(&self) -> bool {
        self.in_transaction || !self.pending.is_empty()
    }

    /// The connection, for a read that sees the changes made so far.
    pub async fn db(&mut self) -> Result<&mut Db> {
        if !self.pending.is_empty() {
            self.flush().await?;
        }
        self.is_lent = true;
        Ok(&mut self.db)
    }

    /// Afterwards nothing but `direct` uses the connection, until it is lent again.
    async fn take_back(&mut self) -> Result<()> {
        if self.is_lent {
            self.db.lock_handle().await.map_err(failed)?;
            self.is_lent = false;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return self.take_back().await;
        }
        self.begin().await?;
        for run in std::mem::take(&mut self.pending) {
            let sql = self.sql.entry((run.table.name, run.change, run.width)).or_insert_with(|| run.sql());
            let mut statement = self.direct.prepare_cached(sql).map_err(failed)?;
            // One by one: for a statement of many rows, SQLite makes a temporary table and journal.
            for row in run.values.chunks(run.width) {
                statement.execute(rusqlite::params_from_iter(row)).map_err(failed)?;
            }
        }
        Ok(())
    }

    async fn begin(&mut self) -> Result<()> {
        if self.in_transaction {
            return self.take_back().await;
        }
        self.execute("BEGIN IMMEDIATE").await?;
        self.in_transaction = true;
        if self.has_ledger {
            started(&mut self.replica, &self.direct, self.now_ms).map_err(replica_failed)?;
        }
        Ok(())
    }

    /// For a bounded number of small statements under one savepoint. Their journal would else spill to a temporary
    /// file, to which each then writes its pages. SQLite chooses the place when a transaction begins.
    pub async fn begin_with_journal_in_memory(&mut self) -> Result<()> {
        self.take_back().await?;
        self.direct.pragma_update(None, "temp_store", "MEMORY").map_err(failed)?;
        let begun = self.begin().await;
        self.direct.pragma_update(None, "temp_store", "DEFAULT").map_err(failed).and(begun)
    }

    /// Runs `work` in the batch's transaction, after the changes made so far.
    pub async fn directly<T>(
        &mut self,
        work: impl FnOnce(&rusqlite::Connection, &mut Option<Replica>) -> hcc_replica::Result<T>,
    ) -> Result<T> {
        self.begin().await?;
        self.flush().await?;
        work(&self.direct, &mut self.replica).map_err(replica_failed)
    }

    /// The same for work that writes nothing, which needs no transaction of its own.
    pub async fn look_directly<T>(
        &mut self,
        look: impl FnOnce(&rusqlite::Connection) -> hcc_replica::Result<T>,
    ) -> Result<T> {
        self.flush().await?;
        look(&self.direct).map_err(replica_failed)
    }

    pub async fn with_replica<T>(
        &mut self,
        work: impl FnOnce(&rusqlite::Connection, &mut Replica) -> hcc_replica::Result<T>,
    ) -> Result<T> {
        let now_ms = self.now_ms;
        self.directly(|db, replica| work(db, started(replica, db, now_ms)?)).await
    }

    /// Returns once the changes are on disk.
    pub async fn commit(&mut self) -> Result<()> {
        if self.has_changes() {
            self.flush().await?;
            let _timed = METRICS.commit_seconds.start_timer();
            if self.rows_changed - std::mem::replace(&mut self.rows_committed, self.rows_changed) > FEW_ROWS {
                sqlx::query("COMMIT").execute(self.db().await?).await.map_err(failed)?;
            } else {
                self.execute("COMMIT").await?;
            }
            self.in_transaction = false;
        }
        Ok(())
    }

    pub async fn roll_back(&mut self) {
        self.pending.clear();
        if std::mem::take(&mut self.in_transaction) {
            // Its writer id may go with the transaction.
            self.replica = None;
            // After some errors, such as a full disk, SQLite has rolled back already and refuses this.
            let _ = self.execute("ROLLBACK").await;
        }
    }

    /// Empties the WAL, unless a reader stays in it for longer than the busy timeout.
    pub async fn checkpoint(&mut self) -> Result<()> {
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)").await
    }

    /// Afterwards the main file holds everything, even if a reader is the last to close.
    pub async fn close(mut self) -> Result<()> {
        self.checkpoint().await?;
        drop(self.direct);
        self.db.close().await.map_err(failed)
    }

    async fn execute(&mut self, sql: &'static str) -> Result<()> {
        self.take_back().await?;
        let mut statement = self.direct.prepare_cached(sql).map_err(failed)?;
        statement.raw_query().next().map(drop).map_err(failed)
    }
}

/// With its clock at `now_ms`.
fn started<'r>(
    replica: &'r mut Option<Replica>,
    db: &rusqlite::Connection,
    now_ms: i64,
) -> hcc_replica::Result<&'r mut Replica> {
    let replica = match replica {
        Some(replica) => replica,
        None => replica.insert(Replica::start(db, Uuid::new_v4().as_u64_pair().1)?),
    };
    hcc_replica::tick(db, now_ms).map(|()| replica)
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
        }
    }
}

pub enum Value {
    Null,
    Integer(i64),
    Text(String),
    Id(Uuid),
    Blob(Vec<u8>),
}

impl rusqlite::ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Id(id) => ValueRef::Blob(id.as_bytes()),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }))
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(i64 => Integer, bool => Integer, Uuid => Id, Vec<u8> => Blob);
value_from!(&str => Text, &String => Text, String => Text);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// An array of [`Value`]s.
macro_rules! row {
    ($($value:expr),* $(,)?) => { [$($crate::store::writer::Value::from($value)),*] };
}
pub(crate) use row;
