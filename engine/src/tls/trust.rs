//! Decides whether a server's certificate is trusted.

use std::sync::LazyLock;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::Certificate;

/// The system's authorities, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`. They are slow to read.
static SYSTEM: LazyLock<RootCertStore> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    found.errors.iter().for_each(|error| tracing::warn!("cannot read trusted certificates: {error}"));
    store_of(found.certs)
});

/// How much of a server's certificate is checked.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code, reason = "HTTP always checks it all"))]
pub(crate) enum Check {
    Nothing,
    Issuer,
    /// As `All`, but a certificate that is itself named, and has no alternative names, may be for any host.
    AllUnlessNamed,
    /// The issuer and the host name.
    All,
}

#[derive(Clone, Debug)]
pub(crate) struct Trust {
    /// The certificates that the operator named. Each is an authority, or a server's own.
    named: Vec<CertificateDer<'static>>,
    includes_system: bool,
    check: Check,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    pub fn new(named: Vec<CertificateDer<'static>>, includes_system: bool, check: Check) -> Self {
        Self { named, includes_system, check, algorithms: super::provider().signature_verification_algorithms }
    }

    fn check_chain(
        &self,
        roots: &RootCertStore,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let checked = ParsedCertificate::try_from(certificate).and_then(|parsed| {
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)
        });
        checked.map_err(|error| match error {
            // Such a certificate is mostly self-signed, and naming it is the remedy.
            Error::InvalidCertificate(CertificateError::Other(why))
                if matches!(&*why.to_string(), "CaUsedAsEndEntity" | "UnsupportedCertVersion") =>
            {
                CertificateError::UnknownIssuer.into()
            }
            other => other,
        })
    }

    /// Whether it is one of the named certificates, or has version 1 and was issued by one.
    fn is_vouched_for(&self, der: &CertificateDer<'_>, certificate: &Certificate) -> bool {
        let mut authorities = self.named.iter().filter_map(Certificate::parse);
        self.named.contains(der)
            || certificate.is_version_1()
                && authorities.any(|each| certificate.is_issued_by(&each, self.algorithms.all))
    }
}

fn store_of(certificates: Vec<CertificateDer<'static>>) -> RootCertStore {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    store
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.check == Check::Nothing {
            return Ok(ServerCertVerified::assertion());
        }
        let certificate = Certificate::parse(der);
        let by_named = match &certificate {
            Some(certificate) if self.is_vouched_for(der, certificate) => certificate.check_dates(now),
            _ => self.check_chain(&store_of(self.named.clone()), der, intermediates, now),
        };
        by_named.clone().or_else(|error| match self.includes_system {
            true if error == CertificateError::UnknownIssuer.into() => {
                self.check_chain(&SYSTEM, der, intermediates, now)
            }
            true => self.check_chain(&SYSTEM, der, intermediates, now).or(Err(error)),
            false => Err(error),
        })?;
        // Public authorities must list the names, so only the operator's own may rely on the common name.
        match certificate.filter(|certificate| by_named.is_ok() && !certificate.has_alternative_names()) {
            _ if self.check == Check::Issuer => {}
            Some(_) if self.check == Check::AllUnlessNamed && self.named.contains(der) => {}
            Some(certificate) => certificate.check_common_name(name)?,
            None => verify_server_name(&ParsedCertificate::try_from(der)?, name)?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(certificate) = Certificate::parse(der).filter(Certificate::is_version_1) else {
            return verify_tls12_signature(message, der, signed, &self.algorithms);
        };
        let mut schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let is_valid = schemes.any(|(_, algorithms)| certificate.has_signed(message, signed.signature(), algorithms));
        is_valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match Certificate::parse(der).filter(Certificate::is_version_1) {
            Some(old) => verify_tls13_signature_with_raw_key(message, &old.public_key(), signed, &self.algorithms),
            None => verify_tls13_signature(message, der, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
