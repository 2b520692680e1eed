//! Produces records, each of which is delivered only on the broker's word.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ProducerContext, ThreadedProducer};
use serde::Deserialize;

use super::{Cluster, LastError, check_topic, record};
use crate::{Context, Destination, DestinationFactory, Options, Outgoing, Verdict};

/// A group ends once it has this many bytes, since librdkafka copies them.
const GROUP_BYTES: usize = 8 << 20;
/// librdkafka reports a record that has timed out a little later.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Settings {
    topic: String,
}

/// A record's place in its group, and what became of it.
type Report = (usize, Result<(), KafkaError>);

struct Events {
    last_error: LastError,
    reports: Sender<Report>,
}

impl ClientContext for Events {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.last_error.note_log(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.last_error.note(&error, reason);
    }
}

impl ProducerContext for Events {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult, at: usize) {
        _ = self.reports.send((at, result.as_ref().map(drop).map_err(|(error, _)| error.clone())));
    }
}

struct Connection {
    producer: ThreadedProducer<Events>,
    reports: Receiver<Report>,
}

struct Kafka {
    cluster: Cluster,
    topic: String,
    connection: Option<Connection>,
}

pub(super) fn open(options: &mut Options) -> Result<DestinationFactory> {
    let Settings { topic } = options.read()?;
    check_topic(&topic)?;
    // That partitioner is Java's, so a key goes to the same partition whoever produces it.
    let ours = [("enable.idempotence", "true"), ("acks", "all"), ("partitioner", "murmur2_random"), ("linger.ms", "1")];
    let mut cluster = Cluster::open(options, &ours)?;
    cluster.config.set("message.timeout.ms", cluster.timeout.as_millis().to_string());
    Ok(Box::new(move || Box::new(Kafka { cluster: cluster.clone(), topic: topic.clone(), connection: None })))
}

impl Kafka {
    fn connect(&self) -> Result<Connection> {
        let ((sender, reports), last_error) = (mpsc::channel(), LastError::default());
        let events = Events { last_error: last_error.clone(), reports: sender };
        let producer: ThreadedProducer<Events> = self.cluster.config.create_with_context(events)?;
        self.cluster.partitions(producer.client(), &self.topic).map_err(|error| last_error.explain(error))?;
        Ok(Connection { producer, reports })
    }

    fn send_group(&mut self, context: &Context, group: &[Outgoing]) -> Vec<Verdict> {
        let connection = match self.connection.take().map_or_else(|| self.connect(), Ok) {
            Ok(connection) => connection,
            Err(error) => return vec![Verdict::outage(format!("{error:#}"))],
        };
        let mut bytes = 0;
        let mut verdicts: Vec<Option<Verdict>> = Vec::new();
        for (at, outgoing) in group.iter().enumerate() {
            verdicts.push(connection.produce(&self.topic, at, outgoing).err());
            bytes += outgoing.message.payload().len();
            if bytes >= GROUP_BYTES || matches!(verdicts[at], Some(Verdict::Outage(_))) {
                break;
            }
        }
        let (deadline, mut awaited) =
            (Instant::now() + self.cluster.timeout + GRACE, verdicts.iter().filter(|it| it.is_none()).count());
        let (is_shared, mut suspects) = (awaited > 1, Vec::new());
        while awaited > 0 && Instant::now() < deadline && !context.is_abandoning() {
            if let Ok((at, result)) = connection.reports.recv_timeout(Duration::from_millis(200)) {
                let verdict = result.map_or_else(|error| connection.judge(&error), |()| Verdict::Delivered);
                suspects.extend((is_shared && matches!(verdict, Verdict::Refused(_))).then_some(at));
                (verdicts[at], awaited) = (Some(verdict), awaited - 1);
            }
        }
        let unanswered =
            if context.is_abandoning() { Verdict::Abandoned } else { Verdict::outage("no broker answers") };
        let mut verdicts: Vec<_> = verdicts.into_iter().map(|it| it.unwrap_or_else(|| unanswered.clone())).collect();
        // Dropping the producer discards what it still has, so that nothing is sent or reported late.
        let is_sound = verdicts.iter().all(|verdict| matches!(verdict, Verdict::Delivered | Verdict::Refused(_)));
        self.connection = is_sound.then_some(connection);

        // A broker refuses a whole batch for one record's fault, so each is asked about alone.
        suspects.sort_unstable();
        let mut obstacle = verdicts.iter().find(|it| matches!(it, Verdict::Outage(_) | Verdict::Abandoned)).cloned();
        for at in suspects {
            verdicts[at] = obstacle.clone().unwrap_or_else(|| self.send_group(context, &group[at..=at]).swap_remove(0));
            obstacle = Some(verdicts[at].clone()).filter(|it| matches!(it, Verdict::Outage(_) | Verdict::Abandoned));
        }
        verdicts
    }
}

impl Connection {
    fn produce(&self, topic: &str, at: usize, outgoing: &Outgoing) -> Result<(), Verdict> {
        let (payload, envelope) = (outgoing.message.payload(), &outgoing.message.envelope);
        let (key, mut headers) = record::from_metadata(&envelope.metadata).map_err(Verdict::Refused)?;
        for (name, value) in outgoing.labels() {
            headers.retain(|(other, _)| other != name);
            headers.push((name.to_owned(), Some(value.into())));
        }
        let add = |all: OwnedHeaders, (key, value): &record::Header| all.insert(Header { key, value: value.as_ref() });
        let is_tombstone =
            payload.is_empty() && envelope.metadata.get(record::TOMBSTONE).is_some_and(|it| it == "true");
        let record = BaseRecord {
            key: key.as_deref().or(envelope.order_key.as_deref().map(str::as_bytes)),
            payload: (!is_tombstone).then_some(payload),
            headers: Some(headers.iter().fold(OwnedHeaders::new(), add)),
            ..BaseRecord::with_opaque_to(topic, at)
        };
        self.producer.send(record).map_err(|(error, _)| self.judge(&error))
    }

    fn judge(&self, error: &KafkaError) -> Verdict {
        use RDKafkaErrorCode::{InvalidDifferentRecord, InvalidRecord, MessageBatchTooLarge, MessageSizeTooLarge};
        match error.rdkafka_error_code() {
            Some(MessageSizeTooLarge | MessageBatchTooLarge) => {
                Verdict::Refused("it is too large for the topic, or for `message.max.bytes` in `properties`".to_owned())
            }
            Some(code @ (InvalidRecord | InvalidDifferentRecord)) => {
                Verdict::Refused(format!("the broker refuses it: {code}"))
            }
            // One partition may have no leader while the others work.
            _ => Verdict::doubtful_outage(self.producer.context().last_error.explain(error).to_string()),
        }
    }
}

impl Destination for Kafka {
    fn send(&mut self, context: &Context, batch: &[Outgoing]) -> Vec<Verdict> {
        context.in_groups(batch, |group| self.send_group(context, group))
    }

    fn check(&mut self) -> Result<()> {
        self.connect().map(drop)
    }
}
