//! TLS, through rustls.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Error, Result, bail};
use message_transform::http::server_tls;
use tokio_rustls::TlsAcceptor;

use crate::settings::ServeSettings;

/// What accepts connections with the present certificate.
pub type Certificate = Arc<parking_lot::Mutex<TlsAcceptor>>;

pub(super) fn acceptor(settings: &ServeSettings, base: &Path) -> Result<Option<TlsAcceptor>> {
    let (chain, key) = match (&settings.tls_certificate, &settings.tls_key) {
        (Some(chain), Some(key)) => (base.join(chain), base.join(key)),
        (None, None) => return Ok(None),
        _ => bail!("TLS needs both tls_certificate and tls_key"),
    };
    Ok(Some(Arc::new(server_tls(&chain, &key, None).map_err(Error::msg)?).into()))
}
