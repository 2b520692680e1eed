//! The references, marks and expectations that classes ask for. The store writes them with the stream's result.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::lineage::Lineage;
use super::state::{Phase, Stream};
use super::{MarkOwner, Request};
use crate::Envelope;
use crate::clock::millis;
use crate::failure::Fault;

/// How many references a submission that gives no message can be found by.
const MAX_JOURNAL_REFERENCES: usize = 1000;
/// How many of the references that are set on what a batch was joined into go to every member. Further ones go to one.
const MAX_BATCH_REFERENCES: usize = 16;
/// Each of the many expectations of a joined message stores these.
const MAX_ALERT_REFERENCES: usize = 32;
const MAX_KEY_BYTES: usize = 500;

// A lease's side effects are stored as JSON: add variants and fields, but never rename one.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum SideEffect {
    Reference {
        name: String,
        value: String,
    },
    Mark {
        key: String,
        window_ms: i64,
    },
    /// The stream took this key for a repeat of a mark that was not stored yet.
    Repeat {
        key: String,
    },
    Expect {
        awaited: Awaited,
        within_ms: i64,
    },
    Answer {
        awaited: Awaited,
        is_accepted: bool,
        reason: Option<String>,
    },
    /// Nothing of this member is in what its batch delivers. Without a rule, it went to ports.
    Undelivered {
        filtered_by: Option<i64>,
    },
}

/// What an expectation and its answer share.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Awaited {
    pub name: String,
    pub key: Vec<String>,
    /// The JSON of an alert's envelope. Its queue is empty unless the rule binds a port for it.
    pub alert: String,
}

/// The message that a side effect belongs to.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Target {
    /// On Enqueue, the output with this suffix.
    Output(String),
    /// On Dequeue, this stored message.
    Message(i64),
    /// On Enqueue the submission, and on Dequeue every member of the batch.
    Stream,
}

/// What a stream's classes have asked for so far. Without a lineage, it is for the whole stream.
#[derive(Default)]
pub(super) struct Requested {
    all: Vec<(Option<Rc<Lineage>>, SideEffect)>,
    marked: HashMap<String, Rc<Lineage>>,
    batch_references: HashSet<(String, String)>,
    journal_references: usize,
    /// What a class emitted at the stream's end was rejected.
    pub result_is_rejected: bool,
}

impl Stream<'_> {
    fn request(&mut self, lineage: Option<Rc<Lineage>>, side_effect: SideEffect) {
        self.requested.get_or_insert_default().all.push((lineage, side_effect));
    }

    fn lineage_to_record(&mut self, handle: u64) -> Result<Rc<Lineage>, Fault> {
        if self.phase != Phase::Flow {
            return Err(Fault::invalid("a class may do that only from `transform` and at the stream's end"));
        }
        Ok(self.message(handle)?.lineage.clone())
    }

    pub(super) fn set_reference(
        &mut self,
        handle: u64,
        name: &str,
        value: Option<&str>,
        is_own: bool,
    ) -> Result<(), Fault> {
        let message = self.message(handle)?;
        let envelope = Arc::make_mut(&mut message.envelope);
        let Some(value) = value else {
            envelope.references.remove(name);
            return Ok(());
        };
        let value = envelope.add_reference(name, value).map_err(Fault::failed)?;
        let mut lineage = Some(message.lineage.clone());
        if value.is_empty() || !is_own {
            return Ok(());
        }
        let requested = self.requested.get_or_insert_default();
        if self.job.message.is_none() {
            // Outputs are found by their envelopes, so these matter only if there is none.
            requested.journal_references += 1;
            if requested.journal_references > MAX_JOURNAL_REFERENCES || self.has_output {
                return Ok(());
            }
        } else if self.member.is_none()
            && self.call.input.is_some()
            && requested.batch_references.len() < MAX_BATCH_REFERENCES
        {
            if !requested.batch_references.insert((name.to_owned(), value.to_owned())) {
                return Ok(());
            }
            lineage = None;
        }
        self.request(lineage, SideEffect::Reference { name: name.to_owned(), value: value.to_owned() });
        Ok(())
    }

    /// Whether the key is new.
    pub(super) fn mark(&mut self, handle: u64, key: &[u8], window: Duration) -> Result<bool, Fault> {
        let lineage = self.lineage_to_record(handle)?;
        let digest =
            Sha256::new().chain_update(self.job.envelope.value_chain.to_le_bytes()).chain_update(key).finalize();
        let key = hex::encode(&digest[..16]);
        let earlier = self.requested.as_ref().and_then(|requested| requested.marked.get(&key));
        if earlier.is_some_and(|earlier| !earlier.is_rejected(false)) {
            return Ok(false);
        }
        let (message, submission) = self.job.stored_ids(lineage.member);
        if !self.ask(Request::FindMark { key: key.clone(), owner: MarkOwner { submission, message } })?.is_empty() {
            return Ok(false);
        }
        self.requested.get_or_insert_default().marked.insert(key.clone(), lineage.clone());
        self.request(Some(lineage), SideEffect::Mark { key, window_ms: millis(window) });
        Ok(true)
    }

    pub(super) fn expect(&mut self, handle: u64, name: &str, key: &str, within: Duration) -> Result<(), Fault> {
        let lineage = self.lineage_to_record(handle)?;
        let awaited = self.awaited(handle, name, key, "overdue")?;
        self.request(Some(lineage), SideEffect::Expect { awaited, within_ms: millis(within) });
        Ok(())
    }

    pub(super) fn fulfil(
        &mut self,
        handle: u64,
        name: &str,
        key: &str,
        is_accepted: bool,
        reason: Option<&str>,
    ) -> Result<(), Fault> {
        let lineage = self.lineage_to_record(handle)?;
        let awaited = self.awaited(handle, name, key, "unmatched")?;
        let reason = reason.map(|reason| format!("{reason:.4000}").replace('\0', " "));
        self.request(Some(lineage), SideEffect::Answer { awaited, is_accepted, reason });
        Ok(())
    }

    fn awaited(&mut self, handle: u64, name: &str, key: &str, port: &str) -> Result<Awaited, Fault> {
        let key: Vec<String> = serde_json::from_str(key).map_err(Fault::invalid)?;
        let parts = || key.iter().map(String::as_str).chain([name]);
        if name.is_empty() || key.is_empty() {
            return Err(Fault::invalid("an expectation needs a name and a key"));
        }
        if parts().map(|part| part.len() + 1).sum::<usize>() > MAX_KEY_BYTES
            || parts().any(|it| it.contains(char::is_control))
        {
            let limit = format!("at most {MAX_KEY_BYTES} bytes, and no control characters");
            return Err(Fault::failed(format!("the name and key of an expectation can have {limit}")));
        }
        let message = self.message(handle)?;
        let (own, way) = (message.envelope.clone(), message.way.clone());
        let mut alert = Envelope { value_chain: own.value_chain, ..Envelope::default() };
        for (name, values) in own.references.iter().take(MAX_ALERT_REFERENCES) {
            let share = MAX_ALERT_REFERENCES.div_ceil(own.references.len());
            alert.references.insert(name.clone(), values.iter().take(share).cloned().collect());
        }
        if let Some(binding) = self.step().ports.get(port) {
            binding.apply(&mut alert);
        }
        alert.skip_rules = self.rules_passed(&way);
        Ok(Awaited { name: name.to_owned(), key, alert: alert.to_json() })
    }

    pub(super) fn note_undelivered(&mut self, member: Rc<Lineage>, filtered_by: Option<i64>) {
        self.request(Some(member), SideEffect::Undelivered { filtered_by });
    }

    /// Hands over those that still count, once the stream has ended.
    pub(super) fn report_side_effects(&mut self) {
        let Some(requested) = self.requested.take() else { return };
        let (has_failed, is_enqueue) = (self.failure.is_some(), self.job.message.is_none());
        for (lineage, side_effect) in requested.all {
            let counts = match side_effect {
                SideEffect::Reference { .. } if is_enqueue => has_failed || !self.has_output,
                SideEffect::Reference { .. } | SideEffect::Undelivered { .. } => !has_failed,
                _ => !has_failed && !lineage.as_ref().is_some_and(|it| it.is_rejected(requested.result_is_rejected)),
            };
            let target = lineage.and_then(|lineage| match self.job.stored_ids(lineage.member) {
                (Some(message), _) => Some(Target::Message(message)),
                (None, _) => lineage.first_output.get().cloned().map(Target::Output),
            });
            if counts {
                self.io.record(target.unwrap_or(Target::Stream), side_effect);
            }
        }
    }
}
