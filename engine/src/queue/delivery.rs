//! What a consumer gets, and how it answers.

use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::{Engine, KeptLeases};
use crate::store::{End, Settlement};
use crate::{Event, Failure, LeaseToken, OutputMessage, Result, State};

/// What the Dequeue rules made of one stored message, or of one batch of them, under one lease.
///
/// If it is dropped unsettled, the message comes again when the lease expires.
#[derive(Debug)]
#[must_use = "a delivery that is not settled comes again"]
pub struct Delivery {
    pub(super) engine: Engine,
    pub(super) token: LeaseToken,
    pub(super) attempt: u32,
    pub(super) salt: i64,
    pub(super) lease: Duration,
    pub(super) backoff: Duration,
    pub(super) claimed_at: Instant,
    pub(super) messages: Vec<OutputMessage>,
}

/// What one claim gave.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Batch {
    /// Oldest first.
    pub deliveries: Vec<Delivery>,
    /// The messages that were claimed but could not be delivered. They are already settled.
    pub setbacks: Vec<Setback>,
    /// The messages for which the rules sent nothing onward. They are already acknowledged.
    pub filtered: Vec<i64>,
    /// Messages were put back unreported, so more may be due although this is empty.
    pub(super) has_put_back: bool,
}

impl Batch {
    /// How many stored messages it dealt with.
    pub fn len(&self) -> usize {
        self.deliveries.len() + self.setbacks.len() + self.filtered.len()
    }

    /// Whether nothing was due.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// A message that could not be delivered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setback {
    /// The stored message.
    pub id: i64,
    /// The number of the attempt.
    pub attempt: u32,
    /// Its state now: failed, held, or ready or waiting for a retry.
    pub state: State,
    /// Why, as its audit trail has it.
    pub reason: String,
    /// The details, if a rule was the cause.
    pub failure: Option<Box<Failure>>,
}

/// A consumer's answer to a delivery.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It is dealt with. Its port messages are published.
    Ack,
    /// Try again after the queue's backoff, unless the attempts have run out. The text says why.
    Retry(String),
    /// Try again after this long, unless the attempts have run out.
    RetryAfter(Duration, String),
    /// Do not try again.
    Fail(String),
    /// It was not looked at. It is ready again, and the attempt is refunded.
    Release,
}

impl From<Verdict> for End {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Ack => End::Done(Event::Delivered),
            Verdict::Retry(reason) => End::Retry { reason, after: None },
            Verdict::RetryAfter(after, reason) => End::Retry { reason, after: Some(after) },
            Verdict::Fail(reason) => End::Fail(reason),
            Verdict::Release => End::Release,
        }
    }
}

impl Delivery {
    /// The stored message or, of a batch, the first.
    pub fn id(&self) -> i64 {
        self.token.message
    }

    /// The number of this attempt, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// What settles it from anywhere, with [`Engine::settle`].
    pub fn token(&self) -> LeaseToken {
        self.token
    }

    /// Names the rule revisions and libraries that made it.
    #[doc(hidden)]
    pub fn chain_id(&self) -> Option<i64> {
        self.token.chain
    }

    /// How long its queue's leases last.
    pub fn lease(&self) -> Duration {
        self.lease
    }

    /// About how long a plain retry of this attempt would wait.
    pub fn backoff(&self) -> Duration {
        self.backoff
    }

    /// One message or more, in order. They succeed or fail together.
    pub fn messages(&self) -> &[OutputMessage] {
        &self.messages
    }

    /// Names one of its messages to a receiver that drops repeats. It is the same on every attempt, and differs from
    /// that of every other message, also of another database, and of this one before it was restored.
    pub fn idempotency_key(&self, message: &OutputMessage) -> String {
        idempotency_key(self.salt, message)
    }

    /// Says that it is dealt with.
    pub fn ack(self) -> Result<()> {
        self.engine.settle(self.token, Verdict::Ack).map(drop)
    }

    /// Asks for another attempt after the backoff. The state is `Failed` if this was the last.
    pub fn retry(self, reason: impl Into<String>) -> Result<State> {
        self.engine.settle(self.token, Verdict::Retry(reason.into()))
    }

    /// Fails it for good.
    pub fn fail(self, reason: impl Into<String>) -> Result<()> {
        self.engine.settle(self.token, Verdict::Fail(reason.into())).map(drop)
    }

    /// Hands it back untried, at no cost of an attempt.
    pub fn release(self) -> Result<()> {
        self.engine.settle(self.token, Verdict::Release).map(drop)
    }

    /// Has the lease end this long from now.
    pub fn extend(&self, by: Duration) -> Result<()> {
        self.engine.extend(self.token, Some(by))
    }
}

impl Engine {
    /// Ends a lease, and gives the state that the message is left in.
    pub fn settle(&self, token: LeaseToken, verdict: Verdict) -> Result<State> {
        self.settle_batch([(token, verdict)])?.swap_remove(0)
    }

    /// Ends leases in one commit. The outer error means that none was ended; an inner one, that its token is stale.
    pub fn settle_batch(
        &self,
        verdicts: impl IntoIterator<Item = (LeaseToken, Verdict)>,
    ) -> Result<Vec<Result<State>>> {
        let settlement = |(token, verdict): (LeaseToken, Verdict)| Settlement { token, end: verdict.into(), log: None };
        let settlements: Vec<Settlement> = verdicts.into_iter().map(settlement).collect();
        if settlements.is_empty() {
            return Ok(Vec::new());
        }
        let _span = tracing::debug_span!("settle", messages = settlements.len()).entered();
        let states = self.inner.store.settle(&settlements)?;
        self.inner.purge_if_due(states.len());
        Ok(states)
    }

    /// Acknowledges deliveries in one commit. If some tokens are stale, the rest are acknowledged all the same.
    pub fn ack_batch(&self, deliveries: impl IntoIterator<Item = Delivery>) -> Result<()> {
        let states = self.settle_batch(deliveries.into_iter().map(|delivery| (delivery.token, Verdict::Ack)))?;
        states.into_iter().try_for_each(|state| state.map(drop))
    }

    /// Has a lease end `by` from now. Without `by`, it gets its queue's whole lease again.
    pub fn extend(&self, token: LeaseToken, by: Option<Duration>) -> Result<()> {
        self.inner.store.extend(&[token], by)?.swap_remove(0)
    }

    /// Keeps extending these leases, on another thread, until the result is dropped.
    pub fn keep_leases<'a>(&self, deliveries: impl IntoIterator<Item = &'a Delivery>) -> KeptLeases {
        let deliveries: Vec<&Delivery> = deliveries.into_iter().collect();
        let lease = deliveries.iter().map(|each| each.lease).min().unwrap_or_default();
        let age = deliveries.iter().map(|each| each.claimed_at).min().map_or(Duration::ZERO, |first| first.elapsed());
        self.inner.renewer.keep(deliveries.iter().map(|each| each.token).collect(), lease, age)
    }
}

pub(crate) fn idempotency_key(salt: i64, message: &OutputMessage) -> String {
    hex::encode(&Sha256::digest(format!("delivery {salt} {}", message.id))[..16])
}
