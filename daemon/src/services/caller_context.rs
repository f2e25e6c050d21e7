//! Looks up a caller's directory and processes. That costs more than the rest of a call, so the calls of one connection
//! share the result for a moment.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use hcc_platform::{locate, locate::Ancestry};
use hcc_proto::Result;

use crate::{
    domain::peers::Process,
    host::{process, tree},
    services::off_thread,
};

const GOOD_FOR: Duration = Duration::from_millis(500);

/// The inputs of a lookup. A cached result is used only for an equal key.
#[derive(PartialEq)]
pub struct CallerContextKey {
    pub root: Option<String>,
    pub root_is_inherited: bool,
    pub cwd: String,
    pub pid: Option<u32>,
    pub is_remote: bool,
}

/// A caller's directory, process ancestry and terminal.
pub struct CallerContext {
    key: CallerContextKey,
    found_at: Instant,
    pub cwd: PathBuf,
    /// The candidate roots above the given root, or else above the directory. Each call checks again which of them is a
    /// project.
    pub ancestry: Arc<Ancestry>,
    pub lineage: Vec<Process>,
    pub terminal: String,
}

/// The last result of one connection, kept in the extensions of its requests.
#[derive(Clone, Default)]
pub struct CallerContextCache(Arc<Mutex<Option<Arc<CallerContext>>>>);

impl CallerContextCache {
    /// Returns the cached result if it is fresh and has this key, and otherwise looks it up.
    pub async fn look_around(&self, key: CallerContextKey) -> Result<Arc<CallerContext>> {
        let last = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = last().clone().filter(|known| known.key == key && known.found_at.elapsed() < GOOD_FOR) {
            return Ok(known);
        }
        let found = off_thread(move || key.look_around()).await?;
        Ok(last().insert(found.into()).clone())
    }
}

impl CallerContextKey {
    fn look_around(self) -> Result<CallerContext> {
        let what = if self.root_is_inherited { "directory in HCC_ROOT" } else { "root" };
        let root = self.root.as_ref().map(|root| tree::existing_directory(what, root.as_ref())).transpose()?;
        let cwd = match &root {
            Some(root) if self.cwd.is_empty() => root.clone(),
            // The directory may exist only in the caller's checkout.
            _ if self.is_remote => locate::tidy(self.cwd.as_ref()),
            _ => tree::existing_directory("working directory", self.cwd.as_ref())?,
        };
        let lineage: Vec<_> = self.pid.into_iter().flat_map(process::lineage).collect();
        Ok(CallerContext {
            ancestry: Ancestry::of(root.as_ref().unwrap_or(&cwd)).into(),
            terminal: process::terminal(&lineage).unwrap_or_default(),
            lineage: lineage.into_iter().map(|running| running.process).collect(),
            key: self,
            found_at: Instant::now(),
            cwd,
        })
    }
}
