//! TLS, with libpq's meanings for `sslmode` and the options beside it.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificate::Certificate;
use super::options::Options;
use super::verifier::Verifier;
use crate::store::StoreError;

#[derive(Clone)]
pub struct Tls {
    pub mode: SslMode,
    /// Whether to try again in the clear when a server offers TLS and then refuses it.
    pub may_fall_back: bool,
    pub connector: MakeRustlsConnect,
}

impl Tls {
    pub fn new(options: &Options) -> Result<Tls, StoreError> {
        let roots = options.get("sslrootcert");
        let word = options.get("sslmode").unwrap_or(if roots == Some("system") { "verify-full" } else { "prefer" });
        let mode = match word {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => return Err(StoreError::new("`sslmode` is disable, allow, prefer, require, verify-ca or verify-full")),
        };
        let roots = match (roots, word) {
            (_, "disable") => None,
            (Some("system") | None, "verify-full") => Some(rustls_native_certs::load_native_certs().certs),
            // Anyone can get a public authority's certificate for some name,
            // so system roots are useless without a name check.
            (Some("system"), _) => return Err(StoreError::new("`sslrootcert=system` needs `sslmode=verify-full`")),
            (None, "verify-ca") => return Err(StoreError::new("`sslmode=verify-ca` needs `sslrootcert=FILE`")),
            (Some(path), _) => Some(certificates(path)?),
            (None, _) => None,
        };
        let may_fall_back = mode == SslMode::Prefer && roots.is_none();

        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier::new(roots, word == "verify-full", provider.signature_verification_algorithms);
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions(options)?)
            .map_err(StoreError::new)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (options.get("sslcert"), options.get("sslkey")) {
            _ if mode == SslMode::Disable || options.get("sslcertmode") == Some("disable") => {
                builder.with_no_client_auth()
            }
            (None, None) => builder.with_no_client_auth(),
            (Some(chain), Some(key)) => builder.with_client_cert_resolver(Arc::new(identity(chain, key, &provider)?)),
            _ => return Err(StoreError::new("`sslcert` and `sslkey` go together")),
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        config.enable_sni = options.get("sslsni") != Some("0");
        Ok(Tls { mode, may_fall_back, connector: MakeRustlsConnect::new(config) })
    }
}

fn versions(options: &Options) -> Result<Vec<&'static SupportedProtocolVersion>, StoreError> {
    let minor = |name: &str, default| match options.get(name) {
        None => Ok(default),
        Some(value) => ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"]
            .iter()
            .position(|known| known.eq_ignore_ascii_case(value))
            .ok_or_else(|| StoreError::new(format!("`{name}` is TLSv1.2 or TLSv1.3"))),
    };
    let allowed = minor("ssl_min_protocol_version", 0)?..=minor("ssl_max_protocol_version", 3)?;
    let versions = [(2, &TLS12), (3, &TLS13)].into_iter().filter(|(minor, _)| allowed.contains(minor));
    match versions.map(|(_, version)| version).collect::<Vec<_>>() {
        none if none.is_empty() => Err(StoreError::new("the range of protocol versions must hold TLSv1.2 or TLSv1.3")),
        versions => Ok(versions),
    }
}

/// The client's certificate and key. rustls's own check that they match refuses a version 1 certificate.
fn identity(chain_path: &str, key_path: &str, provider: &CryptoProvider) -> Result<SingleCertAndKey, StoreError> {
    let unusable = |cause: String| StoreError::new(format!("{key_path} must hold an unencrypted PEM key: {cause}"));
    let key = PrivateKeyDer::from_pem_file(key_path).map_err(|error| unusable(error.to_string()))?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| unusable(error.to_string()))?;
    let chain = certificates(chain_path)?;
    let certified = chain.first().and_then(|own| Certificate::parse(own).ok()?.public_key().ok());
    if certified.zip(key.public_key()).is_some_and(|(certified, held)| certified != held) {
        return Err(StoreError::new(format!("{key_path} is not the key of {chain_path}")));
    }
    Ok(CertifiedKey::new(chain, key).into())
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, StoreError> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(StoreError::new(format!("{path} holds no PEM certificate"))),
        found => found.map_err(|error| StoreError::new(format!("{path}: {error}"))),
    }
}
