//! Selects a daemon on another host from the saved contexts or the environment, and connects to it over TLS.

use std::{collections::BTreeMap, fs, io, path::PathBuf, sync::Arc};

use hcc_platform::{data_dir::DataDir, tls};
use hcc_proto::{Code, Failure, Result};
use rustls::{RootCertStore, client::WebPkiServerVerifier, pki_types::ServerName};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::environment::variable;

/// The context that means this host's own daemon.
pub const LOCAL: &str = "local";
const DEFAULT_PORT: u16 = 7443;

/// The address and credentials of a daemon on another host.
#[derive(Clone, Serialize, Deserialize)]
pub struct Remote {
    pub url: String,
    pub token: String,
    /// A PEM file with the daemon's own certificate or its CA's. Without it, the system's CAs are trusted.
    pub ca: Option<PathBuf>,
    /// The project to use there, unless the command or `HCC_PROJECT` names one.
    pub project: Option<String>,
}

/// The contents of `contexts.json`: the remote daemons by name, and the one in use.
#[derive(Default, Serialize, Deserialize)]
pub struct Contexts {
    pub current: Option<String>,
    pub contexts: BTreeMap<String, Remote>,
}

impl Contexts {
    pub fn load(home: &DataDir) -> Result<Self> {
        let path = home.contexts();
        match fs::read_to_string(&path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Ok(Self::default())
            }
            read => read
                .and_then(|text| Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?))
                .map_err(|error| Code::BadSettings.because(format!("{}: {error}", path.display()))),
        }
    }

    pub fn save(&self, home: &DataDir) -> Result<()> {
        let path = home.contexts();
        let save = || {
            let folder = path.parent().unwrap_or(&home.data);
            home.create_folder(folder)?;
            let file = tempfile::NamedTempFile::new_in(folder)?;
            serde_json::to_writer_pretty(&file, self)?;
            hcc_platform::durable::persist(file, &path)
        };
        save().map_err(|error| Failure::io(path.display(), error))
    }

    /// Looks up a context by name. Returns `None` for `local`, and fails for an unknown name.
    pub fn get(&self, name: &str) -> Result<Option<&Remote>> {
        let unknown = || Code::NotFound.because(format!("there is no context {name:?}; see `hccctl context list`"));
        if name == LOCAL { Ok(None) } else { self.contexts.get(name).map(Some).ok_or_else(unknown) }
    }
}

impl Remote {
    /// Returns the remote daemon to call, or `None` for this host's. The first of these decides: `--context`,
    /// HCC_RUNTIME_URL, HCC_CONTEXT, the current context.
    pub fn selected(home: &DataDir, context: Option<&str>) -> Result<Option<Self>> {
        if let Some(url) = variable("HCC_RUNTIME_URL").filter(|_| context.is_none()) {
            // This host's own token must never be sent elsewhere.
            let token = variable("HCC_TOKEN")
                .ok_or_else(|| Code::Unauthenticated.because("HCC_RUNTIME_URL needs HCC_TOKEN"))?;
            return Ok(Some(Self { url, token, ca: variable("HCC_RUNTIME_CA").map(PathBuf::from), project: None }));
        }
        let contexts = Contexts::load(home)?;
        let name = context.map(String::from).or_else(|| variable("HCC_CONTEXT")).or(contexts.current.clone());
        Ok(contexts.get(name.as_deref().unwrap_or(LOCAL))?.cloned())
    }

    pub fn host_and_port(&self) -> Result<(String, u16)> {
        // The error does not repeat the URL, since it may hold a token.
        if self.url.contains('@') {
            return Err(Code::BadArgs.because("the URL cannot hold a user or a password; a token goes beside it"));
        }
        let uri =
            self.url.parse::<http::Uri>().ok().filter(|uri| uri.scheme_str().is_none_or(|scheme| scheme == "https"));
        let found = uri.as_ref().and_then(|uri| {
            let (host, authority) = (uri.host()?, uri.authority()?);
            let port = if authority == host { DEFAULT_PORT } else { uri.port_u16()? };
            Some((host.trim_matches(['[', ']']).into(), port))
        });
        found.ok_or_else(|| Code::BadArgs.because(format!("{:?} is not a URL such as https://devbox:7443", self.url)))
    }

    /// Builds the TLS settings, which accept a certificate that is in `ca` or is signed by one there. Without `ca`, the
    /// system's CAs are used.
    pub fn trust(&self) -> Result<rustls::ClientConfig> {
        let certificates = match &self.ca {
            Some(path) => Some(tls::read_pem(path)?.0)
                .filter(|found| !found.is_empty())
                .ok_or_else(|| Code::BadArgs.because(format!("{} holds no PEM certificate", path.display())))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        let authorities = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), tls::provider()).build().ok();
        let is_known = move |shown: &[u8]| certificates.iter().any(|known| known.as_ref() == shown);
        tls::client_config(is_known, authorities).map_err(|error| Failure::io("TLS", error))
    }

    pub async fn dial(&self) -> Result<TlsStream<TcpStream>> {
        let ((host, port), connector) = (self.host_and_port()?, TlsConnector::from(Arc::new(self.trust()?)));
        let dialling = async {
            let socket = TcpStream::connect((host.as_str(), port)).await?;
            socket.set_nodelay(true)?;
            connector.connect(ServerName::try_from(host.clone()).map_err(io::Error::other)?, socket).await
        };
        dialling.await.map_err(|error| {
            let is_untrusted =
                matches!(error.get_ref().and_then(|it| it.downcast_ref()), Some(rustls::Error::InvalidCertificate(_)));
            let hint = match &self.ca {
                _ if !is_untrusted => String::new(),
                Some(ca) => format!("; {} does not vouch for its certificate, which may have changed", ca.display()),
                None => "; give its certificate with `context add --ca` or HCC_RUNTIME_CA".into(),
            };
            Code::RuntimeUnreachable.because(format!("cannot reach hccd at {}: {error}{hint}", self.url))
        })
    }
}
