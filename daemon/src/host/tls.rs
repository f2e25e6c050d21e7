//! TLS: making a certificate, accepting connections, and dialling one certificate alone.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, stream};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, ServerConfig, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime},
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use crate::rules::secret::Digest;

const HANDSHAKE_WITHIN: Duration = Duration::from_secs(5);
const HANDSHAKES_AT_ONCE: usize = 64;
/// Out of descriptors, accepting fails at once for as long as that lasts.
const REST_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const HTTP2: &[u8] = b"h2";

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with a C compiler alone")]
fn provider() -> Arc<crypto::CryptoProvider> {
    crypto::ring::default_provider().into()
}

/// The certificate and its key, as DER.
pub fn self_signed() -> Result<(Vec<u8>, Vec<u8>), rcgen::Error> {
    let made = rcgen::generate_simple_self_signed(["hccd".to_owned()])?;
    Ok((made.cert.der().to_vec(), made.signing_key.serialize_der()))
}

pub fn server_config(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>) -> Result<ServerConfig, Error> {
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    config.alpn_protocols = vec![HTTP2.into()];
    Ok(config)
}

/// The connections whose handshake succeeds.
pub fn accept(
    listener: TcpListener,
    config: ServerConfig,
) -> impl Stream<Item = Result<server::TlsStream<TcpStream>, Infallible>> {
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let sockets = stream::unfold(listener, |listener| async {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => return Some((socket, listener)),
                Err(_) => tokio::time::sleep(REST_AFTER_FAILED_ACCEPT).await,
            }
        }
    });
    let shake_hands = move |socket: TcpStream| {
        let handshake = socket.set_nodelay(true).map(|()| acceptor.accept(socket));
        async { tokio::time::timeout(HANDSHAKE_WITHIN, handshake.ok()?).await.ok()?.ok() }
    };
    sockets.map(shake_hands).buffer_unordered(HANDSHAKES_AT_ONCE).filter_map(|secured| async { secured.map(Ok) })
}

pub async fn dial_pinned(address: &str, certificate: Digest) -> io::Result<client::TlsStream<TcpStream>> {
    let algorithms = provider().signature_verification_algorithms;
    let verifier = Arc::new(Pinned { certificate, algorithms });
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth();
    config.alpn_protocols = vec![HTTP2.into()];
    let dialling = async {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let name = ServerName::try_from("hccd").map_err(io::Error::other)?;
        TlsConnector::from(Arc::new(config)).connect(name, socket).await
    };
    tokio::time::timeout(HANDSHAKE_WITHIN, dialling).await?.map_err(|error| {
        match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(Error::InvalidCertificate(_)) => {
                io::Error::other("its certificate is not the one in the pairing code")
            }
            _ => error,
        }
    })
}

/// Names and dates say nothing about a certificate that is known by its digest.
#[derive(Debug)]
struct Pinned {
    certificate: Digest,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_pinned = self.certificate.is_of(certificate);
        is_pinned.then(ServerCertVerified::assertion).ok_or(CertificateError::ApplicationVerificationFailure.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
