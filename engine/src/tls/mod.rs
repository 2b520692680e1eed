//! TLS: whom a connection trusts, and which certificate it shows.

mod certificate;
mod trust;

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
pub(crate) use trust::{Check, Trust};

/// A certificate with its key.
#[derive(Clone)]
pub(crate) struct Identity(Arc<CertifiedKey>);

impl Identity {
    pub fn read(certificate: &Path, key: &Path) -> Result<Self, String> {
        let chain = read_certificates(certificate)?;
        let (certificate, key_file) = (certificate.display(), key.display());
        let key = PrivateKeyDer::from_pem_slice(&read_pem(key)?)
            .map_err(|_| format!("{key_file} has no private key in PEM form, or the key has a passphrase"))?;
        let key = provider().key_provider.load_private_key(key);
        let pair = CertifiedKey::new(chain, key.map_err(|why| format!("cannot use the key in {key_file}: {why}"))?);
        // Other errors mean that the certificate has a form that only the server needs to understand.
        if pair.keys_match() == Err(rustls::InconsistentKeys::KeyMismatch.into()) {
            return Err(format!("the key in {key_file} does not belong to the first certificate in {certificate}"));
        }
        Ok(Self(Arc::new(pair)))
    }
}

pub(crate) fn client_config(trust: Trust, identity: Option<Identity>) -> rustls::ClientConfig {
    let builder = rustls::ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.expect("ring has every default version");
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(trust));
    match identity {
        Some(Identity(pair)) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair))),
        None => builder.with_no_client_auth(),
    }
}

/// For a listener. With `client_authority`, it admits only clients whose certificate comes from one in that file.
#[cfg(feature = "http")]
pub fn server_config(
    certificate: &Path,
    key: &Path,
    client_authority: Option<&Path>,
) -> Result<rustls::ServerConfig, String> {
    let builder = rustls::ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.expect("ring has every default version");
    let builder = match client_authority {
        Some(file) => {
            let mut roots = rustls::RootCertStore::empty();
            roots.add_parsable_certificates(read_certificates(file)?);
            let verifier =
                rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build();
            builder.with_client_cert_verifier(verifier.map_err(|why| format!("cannot use {}: {why}", file.display()))?)
        }
        None => builder.with_no_client_auth(),
    };
    Ok(builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(Identity::read(certificate, key)?.0))))
}

/// The certificates in a PEM file, of which there is at least one.
pub(crate) fn read_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(&read_pem(file)?).collect::<Result<Vec<_>, pem::Error>>() {
        Ok(found) if found.is_empty() => Err(format!("{} has no certificate in PEM form", file.display())),
        Ok(found) => Ok(found),
        // The error may quote a line, and the file may hold a key.
        Err(_) => Err(format!("{} is not well-formed PEM", file.display())),
    }
}

/// Drops byte order marks, which would hide the line that begins a block. Joined files may have several.
fn read_pem(file: &Path) -> Result<Vec<u8>, String> {
    let bytes = std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    Ok(String::from_utf8_lossy(&bytes).replace('\u{feff}', "").into_bytes())
}

/// Passed to each client, since the process-wide default is the embedding application's to choose.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build than aws-lc")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Whether traffic to `host` stays on this machine.
pub(crate) fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
