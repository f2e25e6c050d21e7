//! Reads and checks the daemon's settings file, `config.toml`.

use std::{
    fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use hcc_proto::Result;
use serde::Deserialize;

use crate::domain::edits::GuardMode;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub guard: GuardMode,
    pub changes: ChangesConfig,
    pub notify: NotifyConfig,
    pub sync: SyncConfig,
    pub remote: RemoteConfig,
    pub metrics: MetricsConfig,
    pub log: LogConfig,
}

/// The settings of the record of changes.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChangesConfig {
    pub enabled: bool,
    pub retention: Millis,
    pub max_size: Bytes,
}

impl Default for ChangesConfig {
    fn default() -> Self {
        Self { enabled: true, retention: Millis(14 * 86_400_000), max_size: Bytes(1 << 30) }
    }
}

/// How a person is called.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotifyConfig {
    /// The program to run for each new need, and its arguments. An empty list runs nothing.
    pub command: Vec<String>,
}

/// A size such as `"512 MiB"`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Bytes(pub u64);

impl TryFrom<String> for Bytes {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_size::parse_size(&text).map(Self).map_err(|_| format!("{text:?} is not a size such as \"512 MiB\""))
    }
}

/// The TLS listener for remote callers. Without a certificate and key, the daemon makes its own.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RemoteConfig {
    pub listen: Option<SocketAddr>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MetricsConfig {
    pub listen: Option<SocketAddr>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogConfig {
    pub level: LogLevel,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

/// The settings for replication between the nodes of a pair.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SyncConfig {
    pub tombstone_retention: Millis,
    pub tombstone_hard_cap: Option<Millis>,
    pub max_drift: Millis,
}

/// A duration such as `"7d"`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
#[serde(try_from = "String")]
pub struct Millis(pub i64);

impl TryFrom<String> for Millis {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        hcc_proto::duration::parse(&text).map(|duration| Self(duration.as_millis() as i64))
    }
}

impl Default for SyncConfig {
    fn default() -> Self {
        Self { tombstone_retention: Millis(7 * 86_400_000), tombstone_hard_cap: None, max_drift: Millis(300_000) }
    }
}

impl SyncConfig {
    pub fn replica(&self) -> hcc_replica::Settings {
        // The engine applies a batch in one step, which should take about 20 ms.
        hcc_replica::Settings { batch_bytes: 256 << 10, max_drift_ms: self.max_drift.0 }
    }

    pub fn retention(&self) -> hcc_replica::Retention {
        let hard_cap_ms = self.tombstone_hard_cap.map(|cap| cap.0);
        hcc_replica::Retention { after_delivery_ms: self.tombstone_retention.0, hard_cap_ms }
    }
}

impl Config {
    /// Reads the settings at `path`. A missing file gives the defaults.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let parse = || {
            let config: Self = match fs::read_to_string(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Self::default(),
                text => toml::from_str(&text?)?,
            };
            let SyncConfig { tombstone_retention, tombstone_hard_cap, .. } = config.sync;
            ensure!(
                tombstone_hard_cap.is_none_or(|cap| cap >= tombstone_retention),
                "sync.tombstone_hard_cap is shorter than sync.tombstone_retention"
            );
            ensure!(config.changes.max_size.0 >= 64 << 20, "changes.max_size is less than 64 MiB");
            let RemoteConfig { certificate, key, .. } = &config.remote;
            ensure!(certificate.is_some() == key.is_some(), "remote.certificate and remote.key go together");
            Ok(config)
        };
        parse().with_context(|| path.display().to_string())
    }
}
