//! Implements `hccd check` and `hccd restore`, which need no running daemon.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use hcc_platform::data_dir::DataDir;

use crate::{
    host::clock::wall_time,
    server,
    store::{
        errors,
        maintenance::{files, files::Snapshot, restore},
        readers::open_read_only,
    },
};

/// Verifies `file`, or by default the data folder's database, and prints the result.
pub fn check(data_dir: &DataDir, file: Option<&Path>) -> Result<()> {
    let own = data_dir.database();
    let (path, is_in_use) = (
        file.unwrap_or(&own),
        file.is_none() && own.exists() && server::lock_data_dir(data_dir, Duration::ZERO).is_err(),
    );
    let verified = if is_in_use {
        open_read_only(path).map_err(Into::into).and_then(|db| files::verify(&db))
    } else {
        Snapshot::of(path).and_then(|snapshot| files::verify(&snapshot.db))
    };
    let is_own_damage = file.is_none() && verified.as_ref().is_err_and(errors::is_damage);
    let format = verified
        .with_context(|| if is_own_damage { errors::advice_on_damage(data_dir) } else { path.display().to_string() })?;
    println!("{} is sound, in format {format}", path.display());
    Ok(())
}

/// Replaces the database with a backup. It fails while a daemon is running.
pub fn restore(data_dir: &DataDir, backup: &Path) -> Result<()> {
    let _no_daemon = server::lock_data_dir(data_dir, Duration::ZERO)?;
    let restore::Restored { replaced, is_paired } = restore::restore(data_dir, backup, wall_time())?;
    println!("{} is restored. Any hccctl command starts the daemon.", backup.display());
    replaced.iter().for_each(|kept| println!("The database that it replaces is kept as {}.", kept.display()));
    if is_paired {
        println!("This node has a partner: when the link is up, all later writes and deletes will apply again.");
        println!("Until then, the locks and claims that it grants are provisional.");
    }
    Ok(())
}
