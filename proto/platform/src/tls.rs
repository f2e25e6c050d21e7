//! The TLS code that the daemon and the client share.

use std::{path::Path, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime},
};

use hcc_proto::{Failure, Result};

/// The ALPN name of HTTP/2.
pub const HTTP2: &[u8] = b"h2";

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with a C compiler alone")]
pub fn provider() -> Arc<CryptoProvider> {
    crypto::ring::default_provider().into()
}

/// Reads a PEM file's certificates in their order, and its first key, which may be PKCS#8, RSA or EC.
pub fn read_pem(path: &Path) -> Result<(Vec<CertificateDer<'static>>, Option<PrivateKeyDer<'static>>)> {
    let read = || {
        let text = std::fs::read_to_string(path)?;
        let pem = || text.trim_start_matches('\u{feff}').as_bytes();
        Ok((rustls_pemfile::certs(&mut pem()).collect::<Result<_, _>>()?, rustls_pemfile::private_key(&mut pem())?))
    };
    read().map_err(|error: std::io::Error| Failure::io(format!("cannot read {}", path.display()), error))
}

/// Builds a client configuration. It accepts a certificate that `is_known` recognizes, whatever its names and dates, or
/// one that `authorities` vouch for.
pub fn client_config(
    is_known: impl Fn(&[u8]) -> bool + Send + Sync + 'static,
    authorities: Option<Arc<WebPkiServerVerifier>>,
) -> Result<ClientConfig, Error> {
    let verifier = Arc::new(Trust { is_known: Box::new(is_known), authorities, provider: provider() });
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let mut config = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    config.alpn_protocols = vec![HTTP2.into()];
    Ok(config)
}

type IsKnown = dyn Fn(&[u8]) -> bool + Send + Sync;

struct Trust {
    is_known: Box<IsKnown>,
    authorities: Option<Arc<WebPkiServerVerifier>>,
    provider: Arc<CryptoProvider>,
}

impl std::fmt::Debug for Trust {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Trust")
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match &self.authorities {
            _ if (self.is_known)(certificate) => Ok(ServerCertVerified::assertion()),
            Some(authorities) => authorities.verify_server_cert(certificate, chain, name, ocsp, now),
            None => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
