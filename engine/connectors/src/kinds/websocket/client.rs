//! Connects to a WebSocket server.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use message_transform::http::{self, HeaderMap};
use serde::Deserialize;
use tungstenite::client::{IntoClientRequest, client_with_config};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{HandshakeError, WebSocket};

use crate::Options;
use crate::stream::net::{Connection, Remote};

#[derive(Deserialize)]
struct Settings {
    url: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Client {
    pub remote: Remote,
    pub url: http::Uri,
    headers: HeaderMap,
    config: WebSocketConfig,
}

impl Client {
    pub fn read(options: &mut Options) -> Result<Self> {
        let Settings { url, headers } = options.read()?;
        let as_http =
            url.strip_prefix("ws").and_then(|rest| http::parse_url(&format!("http{rest}"), &mut options.secrets).ok());
        let as_http = as_http.context("`url` is not like wss://host/path")?;
        ensure!(
            !as_http.authority().is_some_and(|it| it.as_str().contains('@')),
            "`url` takes no user: give `Authorization` in `headers`"
        );
        let has_tls = as_http.scheme_str() == Some("https");
        let port = as_http.port_u16().unwrap_or(if has_tls { 443 } else { 80 });
        Ok(Self {
            remote: Remote::read(options, as_http.host().unwrap_or_default(), port, has_tls)?,
            url: url.parse()?,
            headers: http::parse_headers(&headers, &mut options.secrets).map_err(Error::msg)?,
            config: super::config(options)?,
        })
    }

    pub fn connect(&self) -> Result<WebSocket<Connection>> {
        let mut request = self.url.clone().into_client_request()?;
        request.headers_mut().extend(self.headers.clone());
        let (mut step, started) =
            (client_with_config(request, self.remote.connect()?, Some(self.config)), Instant::now());
        loop {
            step = match step {
                Ok((socket, _)) => return Ok(socket),
                Err(HandshakeError::Interrupted(halfway)) if started.elapsed() < self.remote.timeout => {
                    halfway.handshake()
                }
                Err(HandshakeError::Interrupted(_)) => {
                    bail!("the server did not answer the handshake within `timeout`")
                }
                Err(HandshakeError::Failure(error)) => return Err(anyhow!("the handshake failed: {error}")),
            };
        }
    }
}
