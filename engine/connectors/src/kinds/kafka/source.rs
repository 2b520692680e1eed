//! Consumes topics. librdkafka commits the offsets that we store, and none for a partition that it has lost.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use message_transform::NewMessage;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{Cluster, LastError, check_topic, record};
use crate::backlog::{Backlog, Item, check_size};
use crate::{Incoming, Options, Outcome, Source, options, origin};

const POLL_TIME: Duration = Duration::from_millis(200);
/// How long a source that stops waits for its last commit, and to leave its group.
const CLOSE_TIME: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
struct Settings {
    #[serde(deserialize_with = "options::one_or_many")]
    topics: Vec<String>,
    group: String,
    #[serde(default, deserialize_with = "options::some_duration")]
    session_timeout: Option<Duration>,
    #[serde(default, deserialize_with = "options::one_or_many")]
    partitions: Vec<u16>,
    #[serde(default)]
    order: Order,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[default]
    None,
    Key,
    Partition,
}

type Partition = (String, i32);

#[derive(Default)]
struct Events {
    last_error: LastError,
    /// The partitions that were given or taken since the source last looked.
    moved: Mutex<Vec<Partition>>,
    commit_error: Mutex<Option<String>>,
}

impl ClientContext for Events {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.last_error.note_log(level, facility, line);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.last_error.note(&error, reason);
    }
}

impl ConsumerContext for Events {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance) {
        if let Rebalance::Assign(list) | Rebalance::Revoke(list) = rebalance {
            self.moved.lock().extend(list.elements().iter().map(|it| (it.topic().to_owned(), it.partition())));
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        use RDKafkaErrorCode::{AssignmentLost, IllegalGeneration, NoOffset, RebalanceInProgress};
        let is_usual = |code| matches!(code, NoOffset | AssignmentLost | IllegalGeneration | RebalanceInProgress);
        let error = result.err().filter(|error| !error.rdkafka_error_code().is_some_and(is_usual));
        *self.commit_error.lock() = error.map(|error| format!("offsets cannot be committed: {error}"));
    }
}

struct Kafka {
    cluster: Cluster,
    settings: Settings,
    message: NewMessage,
    max_payload: usize,
    consumer: Option<Arc<BaseConsumer<Events>>>,
    /// With each record's partition and offset.
    backlog: Backlog<(Partition, i64)>,
    /// The offset after the last record that was read.
    read_until: HashMap<Partition, i64>,
    /// Whether fetching is paused. Unknown after a rebalance.
    is_paused: Option<bool>,
    /// The consumer has reported an error, so the brokers must answer before the source counts as up.
    is_in_doubt: bool,
    /// An error about records, such as one that cannot be unpacked, and when it last came.
    fetch_error: Option<(Instant, String)>,
}

pub(super) fn open(options: &mut Options) -> Result<Box<dyn Source>> {
    let settings: Settings = options.read()?;
    ensure!(!settings.topics.is_empty() && !settings.group.is_empty(), "`topics` and `group` cannot be empty");
    settings.topics.iter().try_for_each(|topic| check_topic(topic))?;
    ensure!(settings.order == Order::None || options.order_key.is_empty(), "give `order` or `order_key`, not both");
    let session = settings.session_timeout.unwrap_or(Duration::from_secs(20)).as_millis();
    let ours = [
        ("group.id", settings.group.as_str()),
        ("session.timeout.ms", &session.to_string()),
        ("heartbeat.interval.ms", &(session / 4).clamp(1, 3000).to_string()),
        ("auto.offset.reset", "earliest"),
        ("enable.auto.offset.store", "false"),
        ("auto.commit.interval.ms", "1000"),
        ("check.crcs", "true"),
        // These bound what is fetched ahead.
        ("queued.min.messages", "10000"),
        ("queued.max.messages.kbytes", "16384"),
        ("fetch.max.bytes", "8388608"),
        ("receive.message.max.bytes", "1000000000"),
        ("fetch.queue.backoff.ms", "10"),
    ];
    Ok(Box::new(Kafka {
        cluster: Cluster::open(options, &ours)?,
        settings,
        message: options.message.clone(),
        max_payload: options.environment.max_payload,
        consumer: None,
        backlog: Backlog::default(),
        read_until: HashMap::new(),
        is_paused: None,
        is_in_doubt: false,
        fetch_error: None,
    }))
}

impl Kafka {
    fn connect(&self) -> Result<BaseConsumer<Events>> {
        let consumer: BaseConsumer<Events> = self.cluster.config.create_with_context(Events::default())?;
        if let Err(error) = self.find_topics(&consumer) {
            // It has joined nothing yet, so this gives only errors and the log.
            (0..100).for_each(|_| drop(consumer.poll(Duration::ZERO)));
            return Err(consumer.context().last_error.explain(error));
        }
        Ok(consumer)
    }

    fn find_topics(&self, consumer: &BaseConsumer<Events>) -> Result<()> {
        for topic in &self.settings.topics {
            let count = self.cluster.partitions(consumer.client(), topic)?;
            let are_there = self.settings.partitions.iter().all(|number| usize::from(*number) < count);
            ensure!(are_there, "the topic `{topic}` has only {count} partitions, which count from 0");
        }
        Ok(())
    }

    fn join(&self) -> Result<BaseConsumer<Events>> {
        let (consumer, Settings { topics, partitions, .. }) = (self.connect()?, &self.settings);
        if partitions.is_empty() {
            consumer.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>())?;
        } else {
            let mut list = TopicPartitionList::new();
            for (topic, number) in topics.iter().flat_map(|topic| partitions.iter().map(move |number| (topic, number)))
            {
                list.add_partition_offset(topic, (*number).into(), Offset::Stored)?;
            }
            consumer.assign(&list)?;
        }
        Ok(consumer)
    }

    fn read(&mut self, consumer: &BaseConsumer<Events>, max: usize) -> Result<()> {
        // A consumer that stopped polling would lose its partitions, so it stops fetching instead.
        let is_full = self.backlog.is_full();
        if self.is_paused.replace(is_full) != Some(is_full) {
            let assigned = consumer.assignment()?;
            if is_full { consumer.pause(&assigned) } else { consumer.resume(&assigned) }?;
        }
        let due = self.backlog.count_due();
        let mut wait = if due == 0 { POLL_TIME } else { Duration::ZERO };
        for _ in 0..max.saturating_sub(due).max(1) {
            let polled = consumer.poll(std::mem::take(&mut wait));
            // Whoever gets these partitions reads them again from the committed offset.
            let moved = std::mem::take(&mut *consumer.context().moved.lock());
            if !moved.is_empty() {
                self.backlog.retain(|(partition, _)| !moved.contains(partition));
                self.read_until.retain(|partition, _| !moved.contains(partition));
                self.is_paused = None;
            }
            match polled {
                Some(Ok(record)) => {
                    let item = self.item(&record);
                    self.read_until.insert(item.tag.0.clone(), record.offset() + 1);
                    self.backlog.push(item);
                }
                Some(Err(error)) => return self.note(&error, &consumer.context().last_error),
                None => break,
            }
            if self.backlog.is_full() {
                break;
            }
        }
        Ok(())
    }

    /// librdkafka recovers from all but a fatal error by itself, and keeps its place.
    fn note(&mut self, error: &KafkaError, last: &LastError) -> Result<()> {
        use RDKafkaErrorCode::{AllBrokersDown, BrokerTransportFailure, Fatal, OperationTimedOut, Resolve};
        let code = error.rdkafka_error_code();
        if matches!(error, KafkaError::MessageConsumptionFatal(_)) || code == Some(Fatal) {
            self.stop();
            return Err(last.explain(error));
        }
        if !matches!(code, Some(AllBrokersDown | BrokerTransportFailure | OperationTimedOut | Resolve)) {
            let reason = last.explain(error).to_string();
            if self.fetch_error.replace((Instant::now(), reason.clone())).is_none_or(|(_, old)| old != reason) {
                tracing::warn!(group = self.settings.group, "Kafka reports: {reason}");
            }
        }
        self.is_in_doubt = true;
        Ok(())
    }

    fn item(&self, record: &BorrowedMessage) -> Item<(Partition, i64)> {
        let Settings { topics, group, partitions, order, .. } = &self.settings;
        let (topic, partition, offset) = (record.topic(), record.partition(), record.offset());
        let (payload, time) = (record.payload().unwrap_or_default(), record.timestamp().to_millis());
        // A topic that was made anew has the same offsets, but hardly with the same time and content.
        let mut hash = Sha256::new().chain_update(format!("{group} {time:?} {:?}", record.key()));
        hash.update(payload);
        let id = format!("{topic}/{partition}/{offset}@{}", hex::encode(&hash.finalize()[..8]));

        let mut source = origin([
            ("GroupId", group.clone()),
            ("Topic", topic.to_owned()),
            ("Partition", partition.to_string()),
            ("Offset", offset.to_string()),
        ]);
        source.metadata.extend(time.map(|time| ("Timestamp".to_owned(), time.to_string())));
        if !partitions.is_empty() {
            source.metadata.insert("Topics".to_owned(), serde_json::json!(topics).to_string());
        }
        let mut metadata = record::to_metadata(record.key(), &record::headers_of(record));
        let mut message = self.message.clone().payload(payload).source(source);
        match (order, record.key()) {
            (Order::Partition, _) => message = message.order_key(format!("{topic}/{partition}")),
            (Order::Key, Some(_)) => message = message.order_key(&metadata[0].1),
            _ => {}
        }
        metadata.extend(record.payload().is_none().then(|| (record::TOMBSTONE.to_owned(), "true".to_owned())));
        let message = metadata.into_iter().fold(message, |message, (name, value)| message.metadata(name, value));
        Item {
            id,
            name: format!("the record {topic}/{partition}/{offset}"),
            message: check_size(payload.len(), self.max_payload).map(|()| message),
            size: payload.len(),
            tag: ((topic.to_owned(), partition), offset),
        }
    }
}

impl Source for Kafka {
    fn lease_name(&mut self) -> Result<Option<String>> {
        let Settings { topics, group, partitions, .. } = &self.settings;
        let brokers = self.cluster.config.get("bootstrap.servers").unwrap_or_default();
        Ok((!partitions.is_empty()).then(|| format!("kafka {brokers} {group} {topics:?} {partitions:?}")))
    }

    fn start(&mut self, _: Option<&str>) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, max: usize) -> Result<Vec<Incoming>> {
        let consumer = self.consumer.clone().map_or_else(|| self.join().map(Arc::new), Ok)?;
        self.consumer = Some(consumer.clone());
        self.read(&consumer, max)?;
        let items = self.backlog.offer(max);
        if self.is_in_doubt && items.is_empty() {
            self.find_topics(&consumer).map_err(|error| consumer.context().last_error.explain(error))?;
            self.is_in_doubt = false;
        }
        Ok(items)
    }

    fn settle(&mut self, outcomes: &[Outcome]) -> Result<()> {
        let ended = self.backlog.settle(outcomes);
        let mut offsets: BTreeMap<_, _> = ended.iter().map(|it| (&it.tag.0, self.read_until[&it.tag.0])).collect();
        // Never past a record that is still to be tried.
        for (partition, waiting) in self.backlog.tags() {
            offsets.entry(partition).and_modify(|offset| *offset = (*offset).min(*waiting));
        }
        let mut list = TopicPartitionList::new();
        for ((topic, number), offset) in offsets {
            list.add_partition_offset(topic, *number, Offset::Offset(offset))?;
        }
        // It refuses a partition that was lost. The records then come again, and their receipts refuse them.
        _ = self.consumer.as_ref().filter(|_| list.count() > 0).map(|consumer| consumer.store_offsets(&list));
        Ok(())
    }

    fn stop(&mut self) -> bool {
        (self.backlog, self.read_until, self.is_paused) = Default::default();
        if let Some(consumer) = self.consumer.take() {
            // Closing commits, and with no broker to commit to it can take as long as a session.
            let (closed, waiting) = std::sync::mpsc::channel::<()>();
            _ = std::thread::Builder::new().name("msgt-kafka".into()).spawn(move || drop((consumer, closed)));
            _ = waiting.recv_timeout(CLOSE_TIME);
        }
        false
    }

    fn largest_batch(&self) -> usize {
        1000
    }

    fn idle_time(&self) -> Duration {
        Duration::ZERO
    }

    fn problem(&self) -> Option<String> {
        let recent = self.fetch_error.clone().filter(|(at, _)| at.elapsed() < Duration::from_secs(60));
        let of_commit = || self.consumer.as_ref()?.context().commit_error.lock().clone();
        self.backlog.problem().or_else(of_commit).or(recent.map(|(_, reason)| reason))
    }

    fn check(&mut self) -> Result<()> {
        self.connect().map(drop)
    }
}
