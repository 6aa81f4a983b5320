//! A `postgres://` URL, with libpq's meanings for its TLS parameters.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::store::StoreError;

/// The parameters that are ours to act on. Each also has libpq's variable, such as `PGSSLMODE`.
const TLS_PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

/// How to reach a PostgreSQL database. Printing it never shows the password.
#[derive(Clone)]
pub struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl FromStr for Address {
    type Err = StoreError;

    fn from_str(url: &str) -> Result<Address, StoreError> {
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(StoreError::new("a database URL looks like postgres://USER:PASSWORD@HOST/DATABASE"));
        }
        let variable = |name: &str| std::env::var(format!("PG{}", name.to_uppercase())).ok().filter(|v| !v.is_empty());
        // A list of hosts is no URL to a general parser, so only the query is taken apart here.
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut ours, mut theirs) = (TLS_PARAMETERS.map(variable), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            match TLS_PARAMETERS.iter().zip(&mut ours).find(|(known, _)| **known == name) {
                Some((_, slot)) => *slot = Some(percent_decode_str(value).decode_utf8_lossy().into_owned()),
                None => theirs.push(pair),
            }
        }
        let mut config: Config = format!("{base}?{}", theirs.join("&")).parse()?;
        if let (None, Some(password)) = (config.get_password(), variable("password")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("gatewright");
        }

        let [mode, roots, certificate, key] = ours;
        let system = roots.as_deref() == Some("system");
        let mode = mode.as_deref().unwrap_or(if system { "verify-full" } else { "prefer" });
        config.ssl_mode(match mode {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => return Err(StoreError::new("`sslmode` is disable, allow, prefer, require, verify-ca or verify-full")),
        });
        let roots = match (roots.as_deref(), mode) {
            (_, "disable") => None,
            (Some("system") | None, "verify-full") => Some(rustls_native_certs::load_native_certs().certs),
            // Anyone can get a certificate from a public authority, for some name.
            (Some("system"), _) => return Err(StoreError::new("`sslrootcert=system` needs `sslmode=verify-full`")),
            (None, "verify-ca") => return Err(StoreError::new("`sslmode=verify-ca` needs `sslrootcert=FILE`")),
            (Some(path), _) => Some(certificates(path)?),
            (None, _) => None,
        };
        let verifier = Verifier::new(roots, mode == "verify-full");
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(StoreError::new)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut tls = match (certificate, key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let key =
                    PrivateKeyDer::from_pem_file(&key).map_err(|error| StoreError::new(format!("{key}: {error}")))?;
                builder.with_client_auth_cert(certificates(&certificate)?, key).map_err(StoreError::new)?
            }
            _ => return Err(StoreError::new("`sslcert` and `sslkey` go together")),
        };
        tls.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Address { config, tls: MakeRustlsConnect::new(tls) })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.config.get_hosts().first(), self.config.get_ports().first().unwrap_or(&5432)) {
            (Some(Host::Tcp(host)), port) => write!(f, "PostgreSQL at {host}:{port}"),
            _ => f.write_str("PostgreSQL"),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, StoreError> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(StoreError::new(format!("{path} holds no PEM certificate"))),
        found => found.map_err(|error| StoreError::new(format!("{path}: {error}"))),
    }
}

/// Checks as much of the server's certificate as `sslmode` asks for.
#[derive(Debug)]
struct Verifier {
    /// `None` where the URL asks for encryption alone.
    roots: Option<(Vec<CertificateDer<'static>>, RootCertStore)>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(roots: Option<Vec<CertificateDer<'static>>>, checks_name: bool) -> Verifier {
        let roots = roots.map(|roots| {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            (roots, store)
        });
        Verifier { roots, checks_name, algorithms: aws_lc_rs::default_provider().signature_verification_algorithms }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some((listed, roots)) = &self.roots {
            let parsed = ParsedCertificate::try_from(own)?;
            // PostgreSQL's manual has a self-signed certificate serve as its own root, which no chain check accepts.
            if !listed.contains(own) {
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, self.algorithms.all)?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
