//! Whose certificate a database may present.

use std::{path::PathBuf, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    client::verify_server_cert_signed_by_trust_anchor,
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use rustls_platform_verifier::BuilderVerifierExt;
use spine_core::{Error, Result};
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone)]
pub enum Trust {
    /// What `sslmode=prefer` and `require` mean to every PostgreSQL client: encrypted, and not verified.
    Anyone,
    System,
    /// A private issuer. Some, as Cloud SQL's, put no host's name in their certificates.
    File {
        path: PathBuf,
        check_name: bool,
    },
}

impl Trust {
    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let explain = |cause: rustls::Error| Error::new(format!("cannot set up TLS: {cause}"));
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let any_name = |roots| Arc::new(AnyName { roots, algorithms });
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(explain)?;
        let builder = match self {
            Self::Anyone => builder.dangerous().with_custom_certificate_verifier(any_name(None)),
            Self::System => builder.with_platform_verifier().map_err(explain)?,
            Self::File { path, check_name } => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(
                    CertificateDer::pem_file_iter(path).into_iter().flatten().flatten(),
                );
                if roots.is_empty() {
                    return Err(Error::new(format!("no certificate can be read from {}", path.display()))
                        .hint("sslrootcert takes the whole path of a PEM file, or `system`."));
                }
                if *check_name {
                    builder.with_root_certificates(roots)
                } else {
                    builder.dangerous().with_custom_certificate_verifier(any_name(Some(roots)))
                }
            }
        };
        Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
    }
}

/// It still checks that the server holds the certificate's key, which SCRAM's channel binding relies on.
#[derive(Debug)]
struct AnyName {
    /// Without them, any issuer will do.
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            verify_server_cert_signed_by_trust_anchor(
                &ParsedCertificate::try_from(certificate)?,
                roots,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
