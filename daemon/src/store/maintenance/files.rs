//! Checks, copies and sets aside whole database files. All file access here blocks.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use hcc_platform::{
    data_dir::{DataDir, open_private},
    durable,
};
use rusqlite::Connection;
use tempfile::{NamedTempFile, TempDir};

use crate::{
    domain::time::WallTime,
    store::{maintenance::schema, readers::open_read_only},
};

/// How often to try copying a database that another program keeps writing.
const COPY_ATTEMPTS: usize = 5;
const UNFINISHED: &str = ".unfinished-";

pub fn with_suffix(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// A private copy of a database with its WAL. Opening the original, even to read, would make files beside it.
pub struct Snapshot {
    pub db: Connection,
    _folder: TempDir,
}

impl Snapshot {
    pub fn of(source: &Path) -> Result<Self> {
        let source = source.canonicalize()?;
        ensure!(source.is_file(), "it is not a file");
        let (folder, parts) = (tempfile::tempdir()?, ["", "-wal"]);
        let copy = folder.path().join("copy.db");
        let state =
            || parts.map(|part| with_suffix(&source, part).metadata().map(|it| (it.len(), it.modified().ok())).ok());
        for _ in 0..COPY_ATTEMPTS {
            let before = state();
            for (part, found) in parts.iter().zip(before) {
                let mut to = fs::File::create(with_suffix(&copy, part))?;
                if found.is_some() {
                    io::copy(&mut fs::File::open(with_suffix(&source, part))?, &mut to)?;
                }
            }
            if state() == before {
                return Ok(Self { db: Connection::open(copy)?, _folder: folder });
            }
        }
        bail!("it keeps changing; stop the program that writes it")
    }
}

/// Reads the whole database and fails if it is damaged. `pragma` is `integrity_check`, or `quick_check` to skip
/// comparing indexes with their tables.
pub fn check_pages(db: &Connection, pragma: &str) -> Result<()> {
    let verdict: String = db.query_row(&format!("PRAGMA {pragma}(1)"), [], |row| row.get(0))?;
    if verdict != "ok" {
        let damage = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
        return Err(rusqlite::Error::SqliteFailure(damage, Some(verdict.replace('\n', " "))).into());
    }
    Ok(())
}

/// Checks that the database is hcc's and is sound, and returns its format.
pub fn verify(db: &Connection) -> Result<i64> {
    let format = schema::format(db)?;
    check_pages(db, "integrity_check").map(|()| format)
}

/// The start of the names of this daemon's unfinished files in `folder`. Other daemons share the temporary folder.
fn unfinished_prefix(data_dir: &DataDir, folder: &Path) -> String {
    if folder.starts_with(&data_dir.data) {
        return UNFINISHED.into();
    }
    format!("{UNFINISHED}hcc-{}-", sha1_smol::Sha1::from(data_dir.data.as_os_str().as_encoded_bytes()).digest())
}

/// Creates a private file that is deleted unless it is kept. After a crash, [`remove_unfinished`] deletes it.
pub fn unfinished(data_dir: &DataDir, folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(&unfinished_prefix(data_dir, folder)).tempfile_in(folder)
}

/// Deletes the copies that a crash or a stop cut short. The caller holds the data folder's lock.
pub fn remove_unfinished(data_dir: &DataDir) {
    for folder in [data_dir.data.clone(), data_dir.backups(), std::env::temp_dir()] {
        let prefix = unfinished_prefix(data_dir, &folder);
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(&prefix)
                && let Err(error) = fs::remove_file(entry.path())
            {
                tracing::warn!(%error, path = %entry.path().display(), "an unfinished copy was not removed");
            }
        }
    }
}

/// Writes a verified copy to an [`unfinished`] file in `folder`.
pub fn copy(db: &Connection, data_dir: &DataDir, folder: &Path) -> Result<NamedTempFile> {
    let file = unfinished(data_dir, folder)?;
    db.execute("VACUUM INTO ?", [file.path().to_str().context("its path is not UTF-8")?])?;
    check_pages(&open_read_only(file.path())?, "integrity_check").context("the copy is damaged")?;
    Ok(file)
}

/// Writes a verified copy called `name` into the backups folder, and returns its path.
pub fn back_up(db: &Connection, data_dir: &DataDir, name: &str) -> Result<PathBuf> {
    let path = data_dir.backups().join(name);
    let backed_up = data_dir
        .create_folder(&data_dir.backups())
        .map_err(anyhow::Error::from)
        .and_then(|()| Ok(durable::persist(copy(db, data_dir, &data_dir.backups())?, &path)?));
    backed_up.with_context(|| format!("cannot write the backup {}", path.display())).map(|()| path)
}

/// Returns a file name such as `backup-20270101T120000.000Z.db`.
pub fn dated_name(kind: &str, now: WallTime) -> String {
    format!(
        "{kind}-{}Z.db",
        jiff::Timestamp::from_millisecond(now.millis()).unwrap_or_default().strftime("%Y%m%dT%H%M%S%.3f")
    )
}

/// Keeps the current database in the backups folder, and returns its path there if there was anything to keep.
///
/// The WAL and SHM files are moved, but the main file is only linked or copied, so a crash leaves a database in place.
pub fn set_aside(data_dir: &DataDir, now: WallTime) -> Result<Option<PathBuf>> {
    let (database, kept) = (data_dir.database(), data_dir.backups().join(dated_name("replaced", now)));
    let parts: Vec<_> = ["", "-wal", "-shm"].into_iter().filter(|part| with_suffix(&database, part).exists()).collect();
    for part in &parts {
        data_dir.create_folder(&data_dir.backups())?;
        let (from, to) = (with_suffix(&database, part), with_suffix(&kept, part));
        // `backups` may be on another file system.
        fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).and_then(|_| durable::sync(&open_private(&to)?)))?;
        durable::sync_parent(&to)?;
    }
    parts.iter().filter(|part| !part.is_empty()).try_for_each(|part| fs::remove_file(with_suffix(&database, part)))?;
    Ok((!parts.is_empty()).then_some(kept))
}
