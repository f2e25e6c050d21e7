//! The engine's interface to the machine, apart from the time and the database.

use std::{io, path::PathBuf};

use futures_util::{FutureExt, future::LocalBoxFuture};
use hcc_platform::data_dir::DataDir;
use hcc_proto::{Code, Result};
use uuid::Uuid;

use crate::{
    domain::peers::Process,
    host::{exits::Exits, files, tree::Roots},
};

/// What the engine needs from the machine.
pub trait Host {
    /// Starts watching for a process's exit. One that is gone already is reported like one that exits later.
    fn watch(&mut self, process: Process) -> io::Result<()>;

    /// Returns the watched processes that have exited since the last call.
    fn take_exits(&mut self) -> Vec<Process>;

    /// Returns when [`Self::take_exits`] may have something.
    fn any_exit(&self) -> LocalBoxFuture<'_, ()>;

    /// Writes the list of roots that hooks read without calling the daemon.
    fn publish_roots(&mut self, roots: &Roots) -> Result<()>;

    /// Returns an id for a new row. Later ids sort later, so new rows are written near one another.
    fn new_id(&mut self) -> Uuid;
}

/// The [`Host`] of a running daemon.
pub struct SystemHost {
    exits: Exits,
    data_dir: DataDir,
}

impl SystemHost {
    pub fn new(data_dir: DataDir) -> io::Result<Self> {
        Ok(Self { exits: Exits::new()?, data_dir })
    }
}

impl Host for SystemHost {
    fn watch(&mut self, process: Process) -> io::Result<()> {
        self.exits.watch(process)
    }

    fn take_exits(&mut self) -> Vec<Process> {
        self.exits.take()
    }

    fn any_exit(&self) -> LocalBoxFuture<'_, ()> {
        self.exits.any().boxed_local()
    }

    fn publish_roots(&mut self, roots: &Roots) -> Result<()> {
        files::publish_roots(&self.data_dir, roots.keys().map(PathBuf::as_path)).map_err(|error| {
            Code::StorageFailed.because(format!("cannot write {}: {error}", self.data_dir.roots().display()))
        })
    }

    fn new_id(&mut self) -> Uuid {
        Uuid::now_v7()
    }
}
