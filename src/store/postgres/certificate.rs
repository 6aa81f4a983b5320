//! RFC 5280's path validation, for the certificates that libpq takes and rustls does not.
//!
//! It applies no name or policy constraints, so it refuses a chain that has any.

use rustls::CertificateError::{
    self, BadEncoding, BadSignature, Expired, InvalidPurpose, NotValidYet, UnhandledCriticalExtension, UnknownIssuer,
};
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{AnyRef, Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName};
use x509_cert::{TbsCertificate, Version};

/// The most certificates between a server's and a root.
const MAX_INTERMEDIATES: u8 = 6;
/// The extensions that are checked here. Any other that is marked critical fails.
const UNDERSTOOD: [ObjectIdentifier; 4] =
    [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

pub struct Certificate {
    fields: TbsCertificate,
    /// The bytes that the issuer signed.
    signed: Vec<u8>,
    signature: Vec<u8>,
}

impl Certificate {
    pub fn parse(der: &[u8]) -> Result<Certificate, CertificateError> {
        let whole = x509_cert::Certificate::from_der(der).map_err(|_| BadEncoding)?;
        let signed = <[AnyRef; 3]>::from_der(der).and_then(|[signed, ..]| signed.to_der()).map_err(|_| BadEncoding)?;
        Ok(Certificate { fields: whole.tbs_certificate, signed, signature: whole.signature.raw_bytes().into() })
    }

    pub fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
        Ok(self.fields.subject_public_key_info.to_der().map_err(|_| BadEncoding)?.into())
    }

    /// Whether it says that it is an authority, or is of version 1, which cannot say.
    pub fn may_be_authority(&self) -> bool {
        self.fields.version == Version::V1 || matches!(self.extension(), Ok(Some(BasicConstraints { ca: true, .. })))
    }

    /// Whether its common name is the host's. As in libpq, that counts only if it has no alternative name of the
    /// host's kind, and a leading `*` stands for one label.
    pub fn has_common_name(&self, host: &ServerName) -> Option<bool> {
        let by_address = matches!(host, ServerName::IpAddress(_));
        let overrides = |name: &GeneralName| match name {
            GeneralName::DnsName(_) => !by_address,
            GeneralName::IpAddress(_) => by_address,
            _ => false,
        };
        if self.extension::<SubjectAltName>().ok()?.is_some_and(|names| names.0.iter().any(overrides)) {
            return None;
        }
        let mut attributes = self.fields.subject.0.iter().flat_map(|part| part.0.iter());
        let name = attributes.find(|attribute| attribute.oid == rfc4519::CN)?.value.value();
        let host = host.to_str();
        Some(match (name.strip_prefix(b"*."), host.split_once('.')) {
            (Some(domain), Some((_, rest))) => !by_address && domain.eq_ignore_ascii_case(rest.as_bytes()),
            _ => name.eq_ignore_ascii_case(host.as_bytes()),
        })
    }

    /// Checks that its key made `signature`, with one of `algorithms`.
    pub fn verify_signature(
        &self,
        algorithms: impl Iterator<Item = Algorithm>,
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), CertificateError> {
        let key = &self.fields.subject_public_key_info;
        let kind = contents(&key.algorithm)?;
        algorithms
            .filter(|algorithm| *algorithm.public_key_alg_id() == kind)
            .find_map(|algorithm| {
                algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).ok()
            })
            .ok_or(BadSignature)
    }

    /// Checks that a chain leads from it, through any of `intermediates`, to one of `roots`.
    pub fn verify_chain(
        &self,
        intermediates: &[CertificateDer],
        roots: &[CertificateDer],
        now: UnixTime,
        algorithms: &[Algorithm],
    ) -> Result<(), CertificateError> {
        let [mut intermediates, roots] =
            [intermediates, roots].map(|all| all.iter().flat_map(|der| Certificate::parse(der)).collect::<Vec<_>>());
        // Anyone's version 1 certificate could pass for an authority, so only a root may be one.
        intermediates.retain(|certificate| certificate.fields.version == Version::V3);
        self.check_use(now)?;
        let mut subject = self;
        for below in 0..=MAX_INTERMEDIATES {
            let mut failure = UnknownIssuer;
            let mut issued = |issuer: &&Certificate| {
                issuer.fields.subject == subject.fields.issuer
                    && issuer.check_issued(subject, below, now, algorithms).map_err(|error| failure = error).is_ok()
            };
            if roots.iter().any(|root| issued(&root)) {
                return Ok(());
            }
            subject = intermediates.iter().find(issued).ok_or(failure)?;
        }
        Err(UnknownIssuer)
    }

    /// What holds of every certificate in a server's chain.
    fn check_use(&self, now: UnixTime) -> Result<(), CertificateError> {
        let mut extensions = self.fields.extensions.iter().flatten();
        let validity = &self.fields.validity;
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            Err(NotValidYet)
        } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            Err(Expired)
        } else if extensions
            .any(|it| it.extn_id == NameConstraints::OID || it.critical && !UNDERSTOOD.contains(&it.extn_id))
        {
            Err(UnhandledCriticalExtension)
        } else if self
            .extension::<ExtendedKeyUsage>()?
            .is_some_and(|uses| !uses.0.contains(&rfc5280::ID_KP_SERVER_AUTH))
        {
            Err(InvalidPurpose)
        } else {
            Ok(())
        }
    }

    /// Checks that it signed `subject`, and may do so with `below` intermediates under it.
    fn check_issued(
        &self,
        subject: &Certificate,
        below: u8,
        now: UnixTime,
        algorithms: &[Algorithm],
    ) -> Result<(), CertificateError> {
        self.check_use(now)?;
        let max_below = self.extension::<BasicConstraints>()?.and_then(|constraints| constraints.path_len_constraint);
        let may_sign = self.extension::<KeyUsage>()?.is_none_or(|usage| usage.key_cert_sign());
        if !self.may_be_authority() || !may_sign || max_below.is_some_and(|max| below > max) {
            return Err(UnknownIssuer);
        }
        let kind = contents(&subject.fields.signature)?;
        let algorithms = algorithms.iter().copied().filter(|algorithm| *algorithm.signature_alg_id() == kind);
        self.verify_signature(algorithms, &subject.signed, &subject.signature)
    }

    fn extension<T: for<'a> Decode<'a> + AssociatedOid>(&self) -> Result<Option<T>, CertificateError> {
        Ok(self.fields.get::<T>().map_err(|_| BadEncoding)?.map(|(_critical, extension)| extension))
    }
}

/// A value's DER without its tag and length, which is how rustls names an algorithm.
fn contents(value: &impl Encode) -> Result<Vec<u8>, CertificateError> {
    value.to_der().and_then(|der| Ok(AnyRef::from_der(&der)?.value().to_vec())).map_err(|_| BadEncoding)
}
