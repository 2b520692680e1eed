//! The `[serve]` table of `msgt.toml`.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use message_transform_connectors::options::{duration, positive_duration};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

use crate::args::values;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServeSettings {
    pub listen: String,
    /// Where only `/as2` is served. The API's listener then lacks it.
    pub as2_listen: Option<String>,
    pub tls_certificate: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub json_logs: bool,
    pub max_connections: NonZeroU16,
    /// Those that the engine is working on. A waiting long poll does not count as a request.
    pub max_requests: NonZeroU16,
    #[serde(deserialize_with = "size")]
    pub max_body: usize,
    /// Of all request bodies together.
    #[serde(deserialize_with = "size")]
    pub max_buffered: usize,
    /// For a request's head, again for its body, and for a client that takes nothing of the answer.
    #[serde(deserialize_with = "positive_duration")]
    pub request_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub shutdown_grace: Duration,
}

impl Default for ServeSettings {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:8470".to_owned(),
            as2_listen: None,
            tls_certificate: None,
            tls_key: None,
            json_logs: false,
            max_connections: const { NonZeroU16::new(512).unwrap() },
            max_requests: const { NonZeroU16::new(128).unwrap() },
            max_body: 64 << 20,
            max_buffered: 256 << 20,
            request_timeout: Duration::from_secs(60),
            shutdown_grace: Duration::from_secs(30),
        }
    }
}

fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let text = match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        number => number.to_string(),
    };
    values::size(&text).map(|size| size.try_into().unwrap_or(usize::MAX)).map_err(Error::custom)
}
