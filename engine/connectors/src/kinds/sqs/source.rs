//! Receives messages, keeps them hidden while the rules run, and deletes them after the commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use message_transform::{Error, NewMessage};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ATTRIBUTE, ATTRIBUTE_TYPE, Attribute, Cause, Failure, LONG_POLL, MOST_ENTRIES, Queue};
use crate::backlog::check_size;
use crate::{Incoming, Options, Outcome, Source, options, origin};

const POLL_TIME: Duration = Duration::from_millis(200);
/// SQS hides a message for 12 hours at most, counted from when it was received.
const LONGEST_HIDDEN: Duration = Duration::from_secs(6 * 3600);

#[derive(Deserialize)]
struct Settings {
    #[serde(default, deserialize_with = "options::some_duration")]
    visibility: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    messages: Option<Vec<Received>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Received {
    message_id: String,
    receipt_handle: String,
    body: String,
    #[serde(default)]
    attributes: BTreeMap<String, String>,
    #[serde(default)]
    message_attributes: BTreeMap<String, Attribute>,
}

impl Received {
    fn hide_for(&self, time: Duration) -> Value {
        let seconds = time.min(LONGEST_HIDDEN).as_secs_f64().ceil() as u64;
        json!({"ReceiptHandle": self.receipt_handle, "VisibilityTimeout": seconds})
    }
}

const CHANGE_VISIBILITY: &str = "ChangeMessageVisibilityBatch";

/// One long poll. Its thread keeps the messages hidden until this is dropped, and then hands back those that are left.
struct Reception {
    held: Arc<Mutex<Vec<Received>>>,
    /// Absent once the poll has ended.
    ended: Option<Receiver<Result<(), Failure>>>,
    _is_wanted: Sender<()>,
}

impl Reception {
    fn start(mut queue: Queue, max: usize, visibility: Duration, is_first: bool) -> Result<Self> {
        let ((end, ended), (is_wanted, wanted)) = (mpsc::channel(), mpsc::channel::<()>());
        let reception = Self { held: Arc::default(), ended: Some(ended), _is_wanted: is_wanted };
        let held = reception.held.clone();
        let arguments = json!({
            "MaxNumberOfMessages": max.min(MOST_ENTRIES),
            "WaitTimeSeconds": if is_first { 0 } else { LONG_POLL.as_secs() },
            "VisibilityTimeout": visibility.as_secs(),
            "AttributeNames": ["All"],
            "MessageSystemAttributeNames": ["All"],
            "MessageAttributeNames": ["All"],
        });
        std::thread::Builder::new().name("msgt-sqs".into()).spawn(move || {
            let answer = queue.call::<Answer>("ReceiveMessage", arguments);
            _ = end.send(answer.map(|answer| *held.lock() = answer.messages.unwrap_or_default()));
            // If this fails, the messages come again early or late, and their receipts refuse a repeat.
            let mut hide_for = |time| {
                let held = held.lock();
                _ = queue.call_batch(CHANGE_VISIBILITY, held.iter().map(|it| it.hide_for(time)).collect());
            };
            while wanted.recv_timeout(visibility / 3) == Err(RecvTimeoutError::Timeout) {
                hide_for(visibility);
            }
            hide_for(Duration::ZERO);
        })?;
        Ok(reception)
    }
}

struct Sqs {
    queue: Queue,
    visibility: Duration,
    message: NewMessage,
    has_order_key: bool,
    max_payload: usize,
    reception: Option<Reception>,
    /// Whether the last poll was answered. Until one is, they are short, so that the state is known at once.
    is_up: bool,
    problem: Option<String>,
}

pub(super) fn open(options: &mut Options) -> Result<Box<dyn Source>> {
    let visibility = options.read::<Settings>()?.visibility.unwrap_or(Duration::from_secs(30));
    ensure!((Duration::from_secs(1)..=LONGEST_HIDDEN).contains(&visibility), "`visibility` must be from 1s to 6h");
    Ok(Box::new(Sqs {
        queue: Queue::open(options)?,
        visibility,
        message: options.message.clone(),
        has_order_key: !options.order_key.is_empty(),
        max_payload: options.environment.max_payload,
        reception: None,
        is_up: false,
        problem: None,
    }))
}

impl Sqs {
    fn item(&self, Received { message_id, body, attributes, message_attributes, .. }: &Received) -> Incoming {
        let mut source = origin([("QueueUrl", self.queue.url.clone()), ("MessageId", message_id.clone())]);
        source.metadata.extend(attributes.clone());
        let mut message = self.message.clone().payload(body.as_str()).source(source);
        if let Some(group) = attributes.get("MessageGroupId").filter(|_| self.queue.is_fifo() && !self.has_order_key) {
            message = message.order_key(group);
        }
        for (name, Attribute { data_type, string_value, binary_value }) in message_attributes {
            let value = string_value.as_ref().or(binary_value.as_ref());
            message = message.metadata(format!("{ATTRIBUTE}{name}"), value.cloned().unwrap_or_default());
            if data_type != "String" {
                message = message.metadata(format!("{ATTRIBUTE_TYPE}{name}"), data_type);
            }
        }
        Incoming {
            id: message_id.clone(),
            name: format!("the SQS message {message_id}"),
            message: check_size(body.len(), self.max_payload).map(|()| message).map_err(Error::Invalid),
            overtakes: false,
        }
    }
}

impl Source for Sqs {
    /// Every node may receive, since SQS hides what one has.
    fn lease_name(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    fn start(&mut self, _: Option<&str>) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, max: usize) -> Result<Vec<Incoming>> {
        let start = || Reception::start(self.queue.clone(), max, self.visibility, !self.is_up);
        let mut reception = self.reception.take().map_or_else(start, Ok)?;
        if let Some(ended) = &reception.ended {
            match if self.is_up { ended.recv_timeout(POLL_TIME).ok() } else { Some(ended.recv()?) } {
                Some(result) => {
                    (self.is_up, reception.ended) = (result.is_ok(), None);
                    result?;
                }
                None => {
                    self.reception = Some(reception);
                    return Ok(Vec::new());
                }
            }
        }
        let items: Vec<_> = reception.held.lock().iter().map(|received| self.item(received)).collect();
        self.reception = (!items.is_empty()).then_some(reception);
        Ok(items)
    }

    fn settle(&mut self, outcomes: &[Outcome]) -> Result<()> {
        let Some(reception) = &self.reception else { return Ok(()) };
        let mut held = reception.held.lock();
        let (mut done, mut later, mut problem) = (Vec::new(), Vec::new(), None);
        for (received, outcome) in held.iter().zip(outcomes) {
            match outcome {
                Outcome::Stored { .. } | Outcome::Refused { .. } => {
                    done.push(json!({"ReceiptHandle": received.receipt_handle}))
                }
                Outcome::Retry { after, reason } => {
                    later.push(received.hide_for(*after));
                    problem = Some(reason.clone());
                }
                // SQS gives no more of a group while an earlier message of it is hidden.
                Outcome::OutOfOrder => later.push(received.hide_for(Duration::ZERO)),
                Outcome::Unavailable => {}
            }
        }
        for Failure { reason, cause } in
            self.queue.call_batch("DeleteMessageBatch", done)?.into_iter().flat_map(Result::err)
        {
            if cause != Cause::Content {
                bail!("a message that is queued cannot be deleted: {reason}");
            }
            let reason =
                format!("a message that is queued was not deleted, and will be taken for a duplicate: {reason}");
            tracing::warn!("{reason}");
            problem = Some(reason);
        }
        if let Err(error) = self.queue.call_batch(CHANGE_VISIBILITY, later) {
            problem = Some(error.reason);
        }
        self.problem = problem;
        // Those stay hidden while the queue takes nothing, since SQS would count each return as an attempt.
        let mut outcomes = outcomes.iter();
        held.retain(|_| outcomes.next() == Some(&Outcome::Unavailable));
        let is_empty = held.is_empty();
        drop(held);
        self.reception.take_if(|_| is_empty);
        Ok(())
    }

    fn stop(&mut self) -> bool {
        self.reception = None;
        false
    }

    fn idle_time(&self) -> Duration {
        // A server that ends long polls early is not asked without a break.
        if self.reception.is_some() { Duration::ZERO } else { POLL_TIME }
    }

    fn problem(&self) -> Option<String> {
        self.problem.clone()
    }

    fn check(&mut self) -> Result<()> {
        self.queue.check()
    }
}
