//! Makes TLS certificates, serves them, and connects to a server with a pinned certificate.

use std::{io, sync::Arc, time::Duration};

use hcc_platform::tls::{HTTP2, client_config, provider};
use hcc_proto::Result;
use rustls::{
    Error, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client};

use crate::domain::secret::Digest;

const DIALLED_WITHIN: Duration = Duration::from_secs(5);

/// Generates a self-signed certificate, and returns it and its key as DER.
pub fn self_signed() -> Result<(Vec<u8>, Vec<u8>), rcgen::Error> {
    let made = rcgen::generate_simple_self_signed(["hccd".to_owned()])?;
    Ok((made.cert.der().to_vec(), made.signing_key.serialize_der()))
}

pub fn server_config(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>) -> Result<ServerConfig, Error> {
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let mut config = builder.with_no_client_auth().with_single_cert(chain, key)?;
    config.alpn_protocols = vec![HTTP2.into(), b"http/1.1".into()];
    Ok(config)
}

/// Connects to `address`, and accepts only the certificate that has this digest.
pub async fn dial_pinned(address: &str, certificate: Digest) -> io::Result<client::TlsStream<TcpStream>> {
    let config = client_config(move |shown| certificate.is_of(shown), None).map_err(io::Error::other)?;
    let dialling = async {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let name = ServerName::try_from("hccd").map_err(io::Error::other)?;
        TlsConnector::from(Arc::new(config)).connect(name, socket).await
    };
    tokio::time::timeout(DIALLED_WITHIN, dialling).await?.map_err(|error| {
        match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(Error::InvalidCertificate(_)) => io::Error::other(
                "its certificate is not the one in the pairing code; if the home was rebuilt, pair again",
            ),
            _ => error,
        }
    })
}
