//! Reads the certificates that OpenSSL accepts and webpki does not: version 1, or with only a common name.

use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::{CertificateError, Error};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

pub(super) struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub fn parse(der: &CertificateDer<'_>) -> Option<Self> {
        x509_cert::Certificate::from_der(der).ok().map(Self)
    }

    /// Such a certificate has no extensions, so its issuer and its dates are all that there is to check.
    pub fn is_version_1(&self) -> bool {
        let body = &self.0.tbs_certificate;
        body.version == x509_cert::Version::V1 && body.extensions.is_none()
    }

    pub fn has_alternative_names(&self) -> bool {
        self.has::<SubjectAltName>()
    }

    fn has<Extension: AssociatedOid>(&self) -> bool {
        self.0.tbs_certificate.extensions.iter().flatten().any(|extension| extension.extn_id == Extension::OID)
    }

    pub fn check_dates(&self, time: UnixTime) -> Result<(), Error> {
        let validity = self.0.tbs_certificate.validity;
        let not_before = UnixTime::since_unix_epoch(validity.not_before.to_unix_duration());
        let not_after = UnixTime::since_unix_epoch(validity.not_after.to_unix_duration());
        if time > not_after {
            return Err(CertificateError::ExpiredContext { time, not_after }.into());
        }
        if time < not_before {
            return Err(CertificateError::NotValidYetContext { time, not_before }.into());
        }
        Ok(())
    }

    /// As in libpq, the first common name counts, and `*.` stands for one label.
    pub fn check_common_name(&self, expected: &ServerName<'_>) -> Result<(), Error> {
        let mut attributes = self.0.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
        let name = attributes.find(|attribute| attribute.oid == COMMON_NAME);
        let name = name.map(|name| String::from_utf8_lossy(name.value.value()).to_ascii_lowercase());
        let host = expected.to_str().to_ascii_lowercase();
        let wildcard = host.split_once('.').filter(|_| matches!(expected, ServerName::DnsName(_)));
        let wildcard = wildcard.map(|(_, domain)| format!("*.{domain}"));
        if name.is_some() && (name == Some(host) || name == wildcard) {
            return Ok(());
        }
        let presented = name.into_iter().collect();
        Err(CertificateError::NotValidForNameContext { expected: expected.to_owned(), presented }.into())
    }

    /// An authority that is limited to certain names does not count, since the limit is not checked here.
    pub fn is_issued_by(&self, authority: &Self, algorithms: &[Algorithm]) -> bool {
        let (Ok(body), Some(signature)) = (self.0.tbs_certificate.to_der(), self.0.signature.as_bytes()) else {
            return false;
        };
        let used = encode(&self.0.signature_algorithm);
        let matching: Vec<_> = algorithms.iter().copied().filter(|each| *each.signature_alg_id() == *used).collect();
        self.0.tbs_certificate.issuer == authority.0.tbs_certificate.subject
            && !authority.has::<NameConstraints>()
            && authority.has_signed(&body, signature, &matching)
    }

    /// Whether its key made `signature` with one of these algorithms.
    pub fn has_signed(&self, message: &[u8], signature: &[u8], algorithms: &[Algorithm]) -> bool {
        let key = &self.0.tbs_certificate.subject_public_key_info;
        let kind = encode(&key.algorithm);
        let mut matching = algorithms.iter().filter(|each| *each.public_key_alg_id() == *kind);
        matching.any(|each| each.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok())
    }

    pub fn public_key(&self) -> SubjectPublicKeyInfoDer<'static> {
        self.0.tbs_certificate.subject_public_key_info.to_der().unwrap_or_default().into()
    }
}

/// In the form that rustls compares. A failure gives no bytes, which match no algorithm.
fn encode(algorithm: &AlgorithmIdentifierOwned) -> Vec<u8> {
    let mut bytes = Vec::new();
    algorithm.encode_value(&mut bytes).map(|()| bytes).unwrap_or_default()
}
