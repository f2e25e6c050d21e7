//! Sets up the log. It goes to the journal under systemd, to a capped file in the background, and otherwise to stderr.

#[cfg(target_os = "linux")]
mod journal;

use std::{io, sync::Mutex};

use hcc_platform::data_dir::DataDir;
use tracing::Level;
use tracing_subscriber::{Registry, filter::Targets, fmt, prelude::*, reload};

use crate::{config::LogLevel, host::capped_file::CappedFile};

const FILE_BYTES: u64 = 2 << 20;

/// A handle to the log. Dropping it flushes the entries that wait for the journal.
pub struct Logging {
    filter: reload::Handle<Targets, Registry>,
    #[cfg(target_os = "linux")]
    journal: Option<journal::Journal>,
}

/// Applies `level` to the daemon's own messages. Libraries log at most warnings, because their details would show
/// headers, and so tokens.
fn only_own(level: LogLevel) -> Targets {
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    Targets::new().with_default(level.min(Level::WARN)).with_target(env!("CARGO_CRATE_NAME"), level)
}

impl Logging {
    pub fn start(data_dir: &DataDir, level: LogLevel, to_file: bool) -> io::Result<Self> {
        #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
        let mut sink = if to_file {
            let file = CappedFile::open(data_dir.log(), FILE_BYTES)?;
            fmt::layer().with_target(false).with_writer(Mutex::new(file)).boxed()
        } else {
            fmt::layer().with_target(false).with_writer(io::stderr).boxed()
        };
        #[cfg(target_os = "linux")]
        let journal = if to_file { None } else { journal::connect() };
        #[cfg(target_os = "linux")]
        if let Some(journal) = &journal {
            sink = journal.clone().boxed();
        }
        let (layer, filter) = reload::Layer::new(only_own(level));
        tracing_subscriber::registry().with(layer).with(sink).init();
        Ok(Self {
            filter,
            #[cfg(target_os = "linux")]
            journal,
        })
    }

    pub fn set_level(&self, level: LogLevel) -> anyhow::Result<()> {
        Ok(self.filter.reload(only_own(level))?)
    }
}

#[cfg(target_os = "linux")]
impl Drop for Logging {
    fn drop(&mut self) {
        if let Some(journal) = &self.journal {
            journal.flush();
        }
    }
}
