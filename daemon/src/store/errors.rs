//! Turns SQLite's errors into failures for callers. A full disk is temporary, but damage stops the daemon.

use hcc_platform::data_dir::DataDir;
use hcc_proto::{Code, Failure};
use rusqlite::ffi::{SQLITE_CORRUPT, SQLITE_FULL, SQLITE_IOERR, SQLITE_NOTADB};
use tokio::sync::SetOnce;

/// The error of the first query that found the database damaged, on any connection.
pub static DAMAGE: SetOnce<String> = SetOnce::const_new();

/// The error for a database file that has lost all of its content.
#[derive(Debug)]
pub struct Emptied;

impl std::fmt::Display for Emptied {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it is empty")
    }
}

impl std::error::Error for Emptied {}

fn primary_code(error: &anyhow::Error) -> Option<i32> {
    let extended = error.chain().find_map(|cause| match cause.downcast_ref::<sqlx::Error>() {
        Some(error) => error.as_database_error()?.code()?.parse().ok(),
        None => cause.downcast_ref::<rusqlite::Error>()?.sqlite_error().map(|error| error.extended_code),
    });
    extended.map(|code| code & 0xff)
}

pub fn is_damage(error: &anyhow::Error) -> bool {
    error.is::<Emptied>() || matches!(primary_code(error), Some(SQLITE_CORRUPT | SQLITE_NOTADB))
}

pub fn advice_on_damage(data_dir: &DataDir) -> String {
    format!(
        "{} is damaged, and was left as it is. Put a backup in its place with `hccd restore FILE`; see {}",
        data_dir.database().display(),
        data_dir.backups().display()
    )
}

/// Converts an error of the replica library into a failure for a caller.
pub fn replica_failed(error: hcc_replica::Error) -> Failure {
    match error {
        hcc_replica::Error::Sqlite(error) => failed(error),
        hcc_replica::Error::TablesChanged => Code::PartnerUnreachable.because(error.to_string()),
        _ => Code::SyncMismatch.because(error.to_string()),
    }
}

/// Converts an error of either driver into a failure for a caller. Damage also stops the daemon.
pub fn failed(error: impl Into<anyhow::Error>) -> Failure {
    let error = error.into();
    let what = match primary_code(&error) {
        _ if is_damage(&error) => {
            let _ = DAMAGE.set(error.to_string());
            "the database is damaged, so hccd stops; see `hccd check` and `hccd restore`"
        }
        Some(SQLITE_FULL) => "the disk is full, and nothing was changed; writes go on when there is room",
        Some(SQLITE_IOERR) => "the disk failed or is full, and nothing was changed",
        _ => "the database failed, and nothing was changed",
    };
    Code::StorageFailed.because(format!("{what}: {error}"))
}
