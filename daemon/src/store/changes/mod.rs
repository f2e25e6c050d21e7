//! The database of the record of changes. It is apart from `hcc.db`, so that a large file never delays a lock.
//!
//! A commit here is not synced to the disk. It survives a crash of the daemon, but a power cut may take the last ones.
//! Whoever overwrites a file on the strength of the record calls [`ChangeStore::sync`] first.

pub mod list;
pub mod pruning;
pub mod read;
pub mod write;

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use hcc_platform::{
    data_dir::{DataDir, open_private},
    durable,
};
use hcc_proto::{Code, Failure, Result};
use rusqlite::{Connection, types::Type};
use serde::{Serialize, de::DeserializeOwned};

const FORMAT: i64 = 1;
const SCHEMA: &str = include_str!("001_initial.sql");
// Deleted rows are overwritten, because they hold secrets.
const SETTINGS: &str = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
                        PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
                        PRAGMA cache_size = -512; PRAGMA journal_size_limit = 4194304; PRAGMA fullfsync = ON;";

/// A tree's number in the database.
pub type TreeId = i64;

/// The database, which is opened on first use. All of its methods block.
pub struct ChangeStore {
    data_dir: DataDir,
    db: Mutex<Option<Connection>>,
}

impl ChangeStore {
    pub fn new(data_dir: DataDir) -> Self {
        Self { data_dir, db: Mutex::new(None) }
    }

    fn path(&self) -> PathBuf {
        self.data_dir.changes().join("changes.db")
    }

    /// Returns a private folder for temporary files. It is emptied when the database is opened.
    pub fn scratch(&self) -> PathBuf {
        self.data_dir.changes().join("tmp")
    }

    /// Whether anything has ever been recorded.
    pub fn exists(&self) -> bool {
        self.path().exists()
    }

    /// Runs `work` on the connection.
    pub fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut db = self.db.lock().unwrap_or_else(PoisonError::into_inner);
        let db = match &mut *db {
            Some(db) => db,
            None => db.insert(self.open()?),
        };
        work(db).map_err(|error| self.failed(error))
    }

    /// Puts all commits so far on the disk.
    pub fn sync(&self) -> Result<()> {
        // Whatever is not in the WAL was synced by a checkpoint. Another checkpoint could need room on a full disk.
        let wal = self.path().with_extension("db-wal");
        let synced = self.with(|_| Ok(fs::File::open(&wal).and_then(|file| durable::sync(&file))))?;
        let synced = synced.and_then(|()| durable::sync_parent(&wal));
        synced.map_err(|error| Code::StorageFailed.because(format!("{}: {error}", wal.display())))
    }

    fn open(&self) -> Result<Connection> {
        // A crash may have left copies of files there. The folder does not exist at the first start.
        let _ = fs::remove_dir_all(self.scratch());
        let created = self.data_dir.create_folder(&self.scratch()).and_then(|()| open_private(&self.path()));
        drop(created.map_err(|error| Code::StorageFailed.because(format!("{}: {error}", self.path().display())))?);
        let connect = || {
            let mut db = Connection::open(self.path())?;
            db.execute_batch(SETTINGS)?;
            db.set_prepared_statement_cache_capacity(32);
            let format: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
            if format == 0 {
                let tx = db.transaction()?;
                tx.execute_batch(SCHEMA)?;
                tx.commit()?;
            }
            Ok((db, format))
        };
        match connect().map_err(|error| self.failed(error))? {
            (db, ..=FORMAT) => Ok(db),
            _ => Err(Code::BadState.because(format!("{} was written by a newer hccd", self.path().display()))),
        }
    }

    fn failed(&self, error: rusqlite::Error) -> Failure {
        use rusqlite::ErrorCode::*;
        Code::StorageFailed.because(match error.sqlite_error_code() {
            Some(DiskFull) => "the disk is full".into(),
            Some(SystemIoFailure) => "the disk failed or is full".into(),
            Some(DatabaseCorrupt | NotADatabase) => {
                format!(
                    "{} is damaged; run `hccctl down`, and move that folder away",
                    self.data_dir.changes().display()
                )
            }
            _ => format!("{}: {error}", self.path().display()),
        })
    }
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn path_in(row: &rusqlite::Row, column: &str) -> rusqlite::Result<PathBuf> {
    Ok(crate::host::git::path(&row.get::<_, Vec<u8>>(column)?))
}

fn to_json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

/// Reads a column that holds JSON. NULL counts as JSON's null.
fn json_in<T: DeserializeOwned>(row: &rusqlite::Row, column: &str) -> rusqlite::Result<T> {
    let text: Option<String> = row.get(column)?;
    serde_json::from_str(text.as_deref().unwrap_or("null"))
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
}
