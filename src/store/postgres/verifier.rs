//! Checks as much of the server's certificate as `sslmode` asks for.
//!
//! rustls checks what the web's rules allow. PostgreSQL's manual also has people make certificates that those rules
//! refuse and libpq takes: version 1, marked as an authority, or named only by their common name. [`Certificate`]
//! checks those.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::Certificate;

#[derive(Debug)]
pub struct Verifier {
    /// `None` where the URL asks for encryption alone.
    roots: Option<Roots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Roots {
    listed: Vec<CertificateDer<'static>>,
    store: RootCertStore,
}

impl Verifier {
    pub fn new(
        roots: Option<Vec<CertificateDer<'static>>>,
        checks_name: bool,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Verifier {
        let roots = roots.map(|listed| {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(listed.iter().cloned());
            Roots { listed, store }
        });
        Verifier { roots, checks_name, algorithms }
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
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let (web, legacy) = (ParsedCertificate::try_from(own), Certificate::parse(own).ok());
        let mut by_common_name = false;
        if self.checks_name {
            let by_alt_name = web.as_ref().map_err(Clone::clone).and_then(|web| verify_server_name(web, name));
            match (by_alt_name, legacy.as_ref().and_then(|legacy| legacy.has_common_name(name))) {
                (Ok(()), _) => {}
                (Err(_), Some(true)) => by_common_name = true,
                (Err(_), Some(false)) if web.is_err() => return Err(CertificateError::NotValidForName.into()),
                (Err(error), _) => return Err(error),
            }
        }
        // A self-signed certificate may serve as its own root, which no chain check accepts.
        if !roots.listed.contains(own) {
            match legacy.filter(|legacy| by_common_name || legacy.may_be_authority()) {
                Some(legacy) => legacy.verify_chain(chain, &roots.listed, now, self.algorithms.all)?,
                None => {
                    verify_server_cert_signed_by_trust_anchor(&web?, &roots.store, chain, now, self.algorithms.all)?
                }
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return verify_tls12_signature(message, certificate, signed, &self.algorithms);
        }
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = schemes.flat_map(|(_, algorithms)| algorithms.iter().copied());
        Certificate::parse(certificate)?.verify_signature(algorithms, message, signed.signature())?;
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return verify_tls13_signature(message, certificate, signed, &self.algorithms);
        }
        let key = Certificate::parse(certificate)?.public_key()?;
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
