//! TLS, through rustls.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::settings::ServeSettings;

/// What accepts connections with the present certificate.
pub type Certificate = Arc<parking_lot::Mutex<TlsAcceptor>>;

#[allow(deprecated, reason = "ring is what the engine has, and is far lighter to build than aws-lc")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub(super) fn acceptor(settings: &ServeSettings, base: &Path) -> Result<Option<TlsAcceptor>> {
    let (chain, key) = match (&settings.tls_certificate, &settings.tls_key) {
        (Some(chain), Some(key)) => (base.join(chain), base.join(key)),
        (None, None) => return Ok(None),
        _ => bail!("TLS needs both tls_certificate and tls_key"),
    };
    let certificates = CertificateDer::pem_file_iter(&chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates =
        certificates.with_context(|| format!("cannot read PEM certificates from {}", chain.display()))?;
    let secret =
        PrivateKeyDer::from_pem_file(&key).with_context(|| format!("cannot read a PEM key from {}", key.display()))?;
    let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(certificates, secret);
    let config = config.with_context(|| format!("cannot use {} with {}", chain.display(), key.display()))?;
    Ok(Some(Arc::new(config).into()))
}
