//! Whose certificate a database may present.

use std::{path::PathBuf, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use rustls_platform_verifier::BuilderVerifierExt;
use spine_core::{Error, Result};
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone)]
pub enum Trust {
    /// What `sslmode=prefer` and `require` mean to every PostgreSQL client: encrypted, and not verified.
    Anyone,
    System,
    File(PathBuf),
}

impl Trust {
    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let explain = |cause: rustls::Error| Error::new(format!("cannot set up TLS: {cause}"));
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let unverified = Arc::new(Unverified(provider.signature_verification_algorithms));
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(explain)?;
        let builder = match self {
            Self::Anyone => builder.dangerous().with_custom_certificate_verifier(unverified),
            Self::System => builder.with_platform_verifier().map_err(explain)?,
            Self::File(path) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(
                    CertificateDer::pem_file_iter(path).into_iter().flatten().flatten(),
                );
                if roots.is_empty() {
                    return Err(Error::new(format!("no certificate can be read from {}", path.display()))
                        .hint("sslrootcert takes the whole path of a PEM file, or `system`."));
                }
                builder.with_root_certificates(roots)
            }
        };
        Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
    }
}

/// It still checks that the server holds the certificate's key, which SCRAM's channel binding relies on.
#[derive(Debug)]
struct Unverified(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Unverified {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
