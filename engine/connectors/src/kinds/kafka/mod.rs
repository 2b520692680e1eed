//! Kafka, through librdkafka.

mod destination;
mod record;
mod source;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use rdkafka::client::Client;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};
use serde::Deserialize;
use toml::{Table, Value};

use super::kafka_options;
use crate::{Kind, Open, Options, options};

pub(super) const SOURCE: Kind = kafka_options::source(Open::Source(source::open));
pub(super) const DESTINATION: Kind = kafka_options::destination(destination::open);

/// The wait cannot be interrupted, so it must end within the time that a shutdown allows.
const LONGEST_QUESTION: Duration = Duration::from_secs(10);

/// Properties that our guarantees rest on, or that an option sets, under all of their names.
const FIXED: [&str; 15] = [
    "acks",
    "auto.commit.enable",
    "bootstrap.servers",
    "delivery.report.only.error",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "message.timeout.ms",
    "metadata.broker.list",
    "request.required.acks",
    "session.timeout.ms",
    "transactional.id",
];

#[derive(Deserialize)]
struct Settings {
    #[serde(deserialize_with = "options::one_or_many")]
    brokers: Vec<String>,
    #[serde(default)]
    properties: Table,
}

#[derive(Clone)]
struct Cluster {
    config: ClientConfig,
    timeout: Duration,
}

impl Cluster {
    /// `properties` may override those of `ours` that are not fixed.
    fn open(options: &mut Options, ours: &[(&str, &str)]) -> Result<Self> {
        let Settings { brokers, properties } = options.read()?;
        let brokers = brokers.join(",").replace(' ', "");
        ensure!(!brokers.is_empty() && !brokers.contains('/'), "`brokers` is not like host:9092,host:9092");
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", brokers).set("client.id", "msgt").set("socket.keepalive.enable", "true");
        config.set_log_level(RDKafkaLogLevel::Info);
        ours.iter().for_each(|(name, value)| _ = config.set(*name, *value));
        for (name, mut value) in flatten("", properties)? {
            let plain_name = name.strip_prefix("topic.").unwrap_or(&name);
            ensure!(!FIXED.contains(&plain_name), "`properties`: `{name}` is set by this kind or one of its options");
            if ["password", "secret", "key.pem"].iter().any(|ending| name.ends_with(ending)) {
                options.secrets.add(&value);
            } else if name.starts_with("ssl.") && name.ends_with(".location") && value != "probe" {
                let path = options.environment.folder.join(&value);
                if !path.is_dir() {
                    options.read_file(Path::new(&value))?;
                }
                value = path.to_string_lossy().into_owned();
            }
            config.set(name, value);
        }
        config.create_native_config().map_err(|error| match error {
            KafkaError::ClientConfig(_, why, ..) => anyhow!("`properties`: {why}"),
            other => other.into(),
        })?;
        Ok(Self { config, timeout: options::timeout(options, Duration::from_secs(30))? })
    }

    /// Asks the brokers for a topic, and gives how many partitions it has.
    fn partitions(&self, client: &Client<impl ClientContext>, topic: &str) -> Result<usize> {
        let metadata = client
            .fetch_metadata(Some(topic), self.timeout.min(LONGEST_QUESTION))
            .map_err(|_| anyhow!("no broker answers"))?;
        let Some(found) = metadata.topics().first() else { bail!("the brokers do not know the topic `{topic}`") };
        match found.error() {
            Some(error) => bail!("the topic `{topic}`: {}", RDKafkaErrorCode::from(error)),
            None => Ok(found.partitions().len()),
        }
    }
}

/// TOML makes nested tables of names with dots, unless they are quoted.
fn flatten(prefix: &str, table: Table) -> Result<Vec<(String, String)>> {
    let mut flat = Vec::new();
    for (name, value) in table {
        let name = format!("{prefix}{name}");
        match value {
            Value::Table(inner) => flat.extend(flatten(&format!("{name}."), inner)?),
            Value::String(text) => flat.push((name, text)),
            Value::Array(_) => bail!("`properties`: `{name}` takes a text, with commas between its items"),
            other => flat.push((name, other.to_string())),
        }
    }
    Ok(flat)
}

fn check_topic(topic: &str) -> Result<()> {
    let is_legal =
        (1..250).contains(&topic.len()) && topic.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    ensure!(is_legal, "`{topic}` is no topic: a name has letters, digits, `.`, `_` and `-`, and several go in a list");
    Ok(())
}

/// librdkafka's own words for the last trouble with a broker. Its error codes say little.
#[derive(Clone, Default)]
struct LastError(Arc<Mutex<Option<String>>>);

impl LastError {
    fn note(&self, error: &KafkaError, reason: &str) {
        // That one follows the error that has the cause.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            self.set(reason);
        }
    }

    /// A connection that is closed during TLS or the login is only logged.
    fn note_log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        let text = line.split_once("]: ").map_or(line, |(_thread, text)| text);
        match facility {
            "FAIL" => self.set(text),
            "OFFSET" if matches!(level, RDKafkaLogLevel::Warning) => {
                tracing::error!("Kafka no longer has the next record, so some may never be read: {text}")
            }
            _ => tracing::debug!("librdkafka: {facility} {text}"),
        }
    }

    fn set(&self, reason: &str) {
        // The rest has times, which would make every report a new one.
        *self.0.lock() = reason.split(" (after ").next().map(str::to_owned);
    }

    fn explain(&self, error: impl std::fmt::Display) -> anyhow::Error {
        self.0.lock().as_ref().map_or_else(|| anyhow!("{error}"), |cause| anyhow!("{error}: {cause}"))
    }
}
