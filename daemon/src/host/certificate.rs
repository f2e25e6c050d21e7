//! The certificate that the daemon shows to remote callers: the user's, or one that it makes.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use hcc_platform::{data_dir::DataDir, tls::read_pem};
use rustls::ServerConfig;
use tokio::sync::watch;

use crate::{
    config::RemoteConfig,
    host::{files, tls},
};

/// The daemon's TLS certificate. It is read or generated when a listener first needs it.
#[derive(Clone)]
pub struct Certificate {
    data_dir: DataDir,
    config: watch::Sender<RemoteConfig>,
    loaded: Arc<std::sync::OnceLock<watch::Sender<Arc<ServerConfig>>>>,
}

impl Certificate {
    pub fn new(data_dir: DataDir, config: RemoteConfig) -> Self {
        Self { data_dir, config: watch::Sender::new(config), loaded: Arc::default() }
    }

    pub fn path(&self) -> PathBuf {
        self.paths(&self.config.borrow())[0].clone()
    }

    /// Returns the paths of the certificate and its key. A relative path starts at the settings file's folder.
    fn paths(&self, config: &RemoteConfig) -> [PathBuf; 2] {
        let beside = self.data_dir.config.parent().unwrap_or(Path::new("/"));
        match (&config.certificate, &config.key) {
            (Some(certificate), Some(key)) => [beside.join(certificate), beside.join(key)],
            _ => self.data_dir.certificate_and_key(),
        }
    }

    /// Loads the certificate if need be, and returns a receiver that also gets each reloaded one.
    pub fn follow(&self) -> Result<watch::Receiver<Arc<ServerConfig>>> {
        if self.loaded.get().is_none() {
            let _ = self.loaded.set(watch::Sender::new(self.load(&self.config.borrow())?));
        }
        self.loaded.get().map(watch::Sender::subscribe).context("it was just set")
    }

    /// Loads the certificate again. Open connections keep the old one, and if this fails new connections do too.
    pub fn reload(&self, config: RemoteConfig) -> Result<()> {
        if let Some(loaded) = self.loaded.get() {
            loaded.send_replace(self.load(&config)?);
        }
        self.config.send_replace(config);
        Ok(())
    }

    fn load(&self, config: &RemoteConfig) -> Result<Arc<ServerConfig>> {
        let [certificate, key] = self.paths(config);
        if config.certificate.is_none() && !certificate.exists() {
            let made = rcgen::generate_simple_self_signed(names(config.listen))?;
            files::replace(&self.data_dir, &key, made.signing_key.serialize_pem().as_bytes())?;
            files::replace(&self.data_dir, &certificate, made.cert.pem().as_bytes())?;
        }
        ensure!(
            config.certificate.is_some() || key.exists(),
            "{} is missing; put it back, or delete {} to get a new certificate",
            key.display(),
            certificate.display()
        );
        let secret =
            read_pem(&key)?.1.with_context(|| format!("{} holds no unencrypted private key", key.display()))?;
        let server = tls::server_config(read_pem(&certificate)?.0, secret);
        server.map(Arc::new).with_context(|| format!("cannot use {} with {}", certificate.display(), key.display()))
    }
}

/// Returns the names for a generated certificate. hccctl pins the certificate itself, but other clients check these.
fn names(listen: Option<SocketAddr>) -> Vec<String> {
    let listening = listen.map(|address| address.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
    let host = Some(super::full_name()).filter(|name| name.is_ascii() && !name.is_empty());
    ["localhost", "127.0.0.1", "::1"].map(String::from).into_iter().chain(host).chain(listening).collect()
}
