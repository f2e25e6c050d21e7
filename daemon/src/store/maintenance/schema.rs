//! Creates the database, or migrates it to the current format after making a verified backup.

use std::fs;

use anyhow::{Context, Result, ensure};
use hcc_platform::{data_dir::DataDir, durable};
use rusqlite::Connection;
use uuid::Uuid;

use crate::{
    domain::{ids::NodeId, time::WallTime},
    store::{errors::Emptied, maintenance::files},
};

/// The migration scripts. Format N is the result of the first N.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/001_initial.sql"),
    include_str!("../migrations/002_board_by_node.sql"),
    include_str!("../migrations/003_needs.sql"),
    include_str!("../migrations/004_cluster.sql"),
    include_str!("../migrations/005_list_indexes.sql"),
];
/// The format that this program writes.
pub const FORMAT: i64 = MIGRATIONS.len() as i64;
/// The ASCII bytes of "hccd", which mark a database as hcc's.
const APPLICATION_ID: i64 = 0x6863_6364;
const BACKUPS_KEPT: i64 = 5;
/// The largest database that is checked at every start. Checking a larger one would be slow, so its damage shows only
/// when a query meets it.
const CHECKED_AT_START_BYTES: u64 = 32 << 20;

/// Returns the database's format. It fails if the database is empty, is another program's, or is too new.
pub fn format(db: &Connection) -> Result<i64> {
    format_among(db, MIGRATIONS)
}

fn format_among(db: &Connection, migrations: &[&str]) -> Result<i64> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    let (application, format, objects): (i64, i64, i64) = db.query_row(sql, [], |row| row.try_into())?;
    ensure!(objects > 0, Emptied);
    ensure!(application == APPLICATION_ID, "it is another program's database");
    let known = migrations.len() as i64;
    ensure!(format <= known, "it has format {format}, and this hccd knows formats up to {known}; upgrade hcc");
    Ok(format)
}

/// Creates, checks and migrates the database as needed. A new database gets the name `node_name`. It blocks.
pub fn prepare(data_dir: &DataDir, node_name: &str, now: WallTime) -> Result<()> {
    prepare_with(data_dir, node_name, now, MIGRATIONS)
}

fn prepare_with(data_dir: &DataDir, node_name: &str, now: WallTime, migrations: &[&str]) -> Result<()> {
    let path = data_dir.database();
    if path.symlink_metadata().is_err() {
        create(data_dir, node_name, now, migrations)?;
    }
    // The size is checked before opening, since SQLite would delete the WAL of an empty file.
    let size = path.metadata()?.len();
    ensure!(size > 0, Emptied);
    let mut db = Connection::open(&path)?;
    // Closing the connection must not checkpoint the WAL into a file that is refused.
    db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let format = format_among(&db, migrations)?;
    if size <= CHECKED_AT_START_BYTES || data_dir.damaged_marker().exists() {
        files::check_pages(&db, "quick_check")?;
        let _ = fs::remove_file(data_dir.damaged_marker());
    }
    for (script, reached) in migrations.iter().zip(1..).skip(format as usize) {
        let name = |format: i64| format!("before-format-{format}.db");
        let migrated = files::back_up(&db, data_dir, &name(reached)).and_then(|_| migrate(&mut db, script, reached));
        migrated.with_context(|| format!("it was not migrated to format {reached}, and is as it was"))?;
        for old in 2..=reached - BACKUPS_KEPT {
            // Most of these were deleted by earlier migrations.
            let _ = fs::remove_file(data_dir.backups().join(name(old)));
        }
    }
    Ok(())
}

/// Creates the database. The file appears whole or not at all, so an empty file is never one that hccd made.
fn create(data_dir: &DataDir, node_name: &str, now: WallTime, migrations: &[&str]) -> Result<()> {
    // SQLite gives the WAL and SHM files the mode of this one, which is private.
    let file = files::unfinished(data_dir, &data_dir.data)?;
    let mut db = Connection::open(file.path())?;
    initialize_with(&mut db, Uuid::new_v4().into(), node_name, now, migrations)?;
    drop(db);
    // A WAL that a deleted database left behind would be replayed into this one, so it is moved away.
    files::set_aside(data_dir, now)?;
    Ok(durable::persist(file, &data_dir.database())?)
}

/// Sets up an empty database for a new node.
#[cfg(test)]
pub fn initialize(db: &mut Connection, node: NodeId, node_name: &str, now: WallTime) -> Result<()> {
    initialize_with(db, node, node_name, now, MIGRATIONS)
}

fn initialize_with(db: &mut Connection, node: NodeId, name: &str, now: WallTime, migrations: &[&str]) -> Result<()> {
    migrate(db, &migrations.concat(), migrations.len() as i64)?;
    db.execute("INSERT INTO node (id, name, clock_ms, grace_left_ms) VALUES (?, ?, ?, 0)", (node, name, now.millis()))?;
    Ok(())
}

fn migrate(db: &mut Connection, script: &str, reached: i64) -> Result<()> {
    let transaction = db.transaction()?;
    transaction.execute_batch(script)?;
    transaction.execute_batch(&format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {reached}"))?;
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RENAME: &str = "UPDATE node SET name = name || '+';";

    struct Old {
        data_dir: DataDir,
        _scratch: tempfile::TempDir,
    }

    impl Old {
        fn new() -> Self {
            let scratch = tempfile::tempdir().unwrap();
            let old = Self { data_dir: DataDir::at(scratch.path().into()), _scratch: scratch };
            old.upgrade(&[]).unwrap();
            old
        }

        fn upgrade(&self, later: &[&str]) -> Result<()> {
            prepare_with(&self.data_dir, "n", WallTime::EPOCH, &[&MIGRATIONS[..1], later].concat())
        }

        /// Returns a database file's format and its node's name.
        fn contents(&self, file: &str) -> (i64, String) {
            let db = Connection::open(self.data_dir.data.join(file)).unwrap();
            db.query_row("SELECT user_version, name FROM pragma_user_version, node", [], |row| row.try_into()).unwrap()
        }
    }

    #[test]
    fn a_migration_that_fails_halfway_leaves_the_old_database_usable() {
        let old = Old::new();
        let error = old.upgrade(&[&format!("{RENAME} DROP TABLE notes; SELECT * FROM missing;")]).unwrap_err();
        assert!(format!("{error:#}").contains("not migrated to format 2"), "{error:#}");
        old.upgrade(&[]).unwrap();
        assert_eq!(old.contents("hcc.db"), (1, "n".into()));
    }

    #[test]
    fn without_its_backup_there_is_no_migration() {
        let old = Old::new();
        fs::write(old.data_dir.backups(), "in the way").unwrap();
        assert!(format!("{:#}", old.upgrade(&[RENAME]).unwrap_err()).contains("cannot write the backup"));
        assert_eq!(old.contents("hcc.db"), (1, "n".into()));
    }

    #[test]
    fn seven_migrations_leave_the_newest_five_backups_and_the_users_own() {
        let old = Old::new();
        files::back_up(&Connection::open(old.data_dir.database()).unwrap(), &old.data_dir, "mine.db").unwrap();
        old.upgrade(&[RENAME; 7]).unwrap();
        assert_eq!(old.contents("hcc.db"), (8, "n+++++++".into()));
        assert_eq!(fs::read_dir(old.data_dir.backups()).unwrap().count(), 6);
        assert_eq!(old.contents("backups/before-format-4.db"), (3, "n++".into()));
        assert_eq!(old.contents("backups/before-format-8.db"), (7, "n++++++".into()));
        assert!(old.upgrade(&[]).unwrap_err().to_string().contains("format 8"));
    }
}
