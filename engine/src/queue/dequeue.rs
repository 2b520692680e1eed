//! Claims messages, and runs the Dequeue rules on them.

use std::time::{Duration, Instant};

use super::holds::{Obstacle, SUSPENSION, hold, require_of_outputs};
use super::{Batch, Delivery, Engine, Setback, log_text};
use crate::runner::{Plan, Unavailable};
use crate::store::{Claim, Claimed, Content, End, Queue, QueueSnapshot, Settlement, Staging};
use crate::stream::{DeadEnd, Job, Outcome, Output, SideEffect, Target, Task};
use crate::{Event, Failure, FailureKind, LeaseToken, OutputMessage, QueueName, Result, State};

const MAX_BATCH: usize = 10_000;

/// A message whose chain has succeeded.
struct Success {
    token: LeaseToken,
    attempt: u32,
    salt: i64,
    log: Option<String>,
    onward: Vec<Output>,
    ports: Vec<Output>,
    filtered_by: Option<i64>,
    side_effects: Vec<(Target, SideEffect)>,
}

/// The messages of one claim that go to no consumer.
#[derive(Default)]
struct Undelivered {
    settlements: Vec<Settlement>,
    /// Each one's attempt, and the failure if a rule was the cause.
    details: Vec<(u32, Option<Box<Failure>>)>,
}

impl Undelivered {
    fn push(&mut self, settlement: Settlement, attempt: u32, failure: Option<Box<Failure>>) {
        self.settlements.push(settlement);
        self.details.push((attempt, failure));
    }
}

impl Engine {
    /// The oldest message that is due, as the Dequeue rules leave it.
    ///
    /// Messages that the rules fail, hold or filter are settled and passed over; [`Engine::dequeue_batch`] reports them.
    pub fn dequeue(&self, queue: impl Into<QueueName>) -> Result<Option<Delivery>> {
        self.dequeue_wait(queue, Duration::ZERO)
    }

    /// As [`Engine::dequeue`], but waits up to `wait` for a message.
    pub fn dequeue_wait(&self, queue: impl Into<QueueName>, wait: Duration) -> Result<Option<Delivery>> {
        let queue = queue.into();
        let started = Instant::now();
        loop {
            let mut batch = self.dequeue_batch(&queue, 1, wait.saturating_sub(started.elapsed()))?;
            for Setback { id, state, reason, .. } in &batch.setbacks {
                tracing::warn!(message_id = id, %state, "{reason}");
            }
            if batch.is_empty() || !batch.deliveries.is_empty() {
                return Ok(batch.deliveries.pop());
            }
        }
    }

    /// Claims up to `max` messages in one commit, waiting up to `wait` for the first.
    ///
    /// A batch may be short although more are due: it stops at 10,000 messages or 32 MiB, has one message an order
    /// key, and a message whose lease expired comes alone. Only an empty one means that nothing is due.
    ///
    /// ```
    /// use message_transform::{NewMessage, Verdict};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let engine = message_transform::Engine::builder(folder.path().join("orders.db")).open()?;
    /// for outcome in engine.enqueue_batch(["a", "b"].map(|payload| NewMessage::new("inbox/Orders", payload))) {
    ///     outcome?;
    /// }
    /// let batch = engine.dequeue_batch("inbox/Orders", 100, std::time::Duration::ZERO)?;
    /// let verdicts = batch.deliveries.iter().map(|delivery| match delivery.messages()[0].payload() {
    ///     b"a" => (delivery.token(), Verdict::Ack),
    ///     _ => (delivery.token(), Verdict::Fail("unknown article".into())),
    /// });
    /// assert!(engine.settle_batch(verdicts)?.iter().all(Result::is_ok));
    /// # Ok::<(), message_transform::Error>(())
    /// ```
    pub fn dequeue_batch(&self, queue: impl Into<QueueName>, max: usize, wait: Duration) -> Result<Batch> {
        let name = queue.into();
        let store = &self.inner.store;
        let started = Instant::now();
        let _span = tracing::debug_span!("dequeue", value_chain = name.value_chain, queue = name.name).entered();
        QueueName::check(&name.name)?;
        let max = max.min(MAX_BATCH);
        loop {
            self.inner.raise_alerts_if_due();
            let listener = store.notifier.listen(&name);
            if let Some(batch) = self.claim_express(&name, max)?.filter(|batch| !batch.is_empty()) {
                return Ok(batch);
            }
            let snapshot = store.snapshot(&name)?.filter(|snapshot| !snapshot.queue.settings.paused && max > 0);
            let batch = snapshot.as_ref().map(|snapshot| self.claim(snapshot, max)).transpose()?;
            if batch.as_ref().is_some_and(Batch::is_empty)
                && let Some(snapshot) = snapshot.as_ref().filter(|snapshot| snapshot.has_waiting())
                && store.free_abandoned_lanes(&snapshot.queue)?
            {
                continue;
            }
            let left = wait.saturating_sub(started.elapsed());
            match batch.unwrap_or_default() {
                batch if batch.is_empty() && batch.has_put_back => {}
                batch if !batch.is_empty() || left.is_zero() => return Ok(batch),
                _ => {
                    // What was due and yet not claimed has gone to another consumer.
                    let due_in = snapshot.and_then(|snapshot| snapshot.due_in).filter(|due_in| !due_in.is_zero());
                    listener.wait(left.min(store.poll_every()).min(due_in.unwrap_or(left)));
                }
            }
        }
    }

    fn claim_express(&self, name: &QueueName, max: usize) -> Result<Option<Batch>> {
        let Some((generation, _)) = self.inner.last_plan() else { return Ok(None) };
        self.inner.store.claim_express(name, max, generation)?.map(|claim| self.prepare_batch(claim)).transpose()
    }

    fn claim(&self, snapshot: &QueueSnapshot, max: usize) -> Result<Batch> {
        let engine = &*self.inner;
        let QueueSnapshot { queue, generation, has_holds, due_in, .. } = snapshot;
        let is_due = due_in.is_some_and(|due_in| due_in.is_zero());
        if !is_due && !has_holds {
            return Ok(Batch::default());
        }
        let plan = engine.plan_for(*generation)?;
        let satisfied = if *has_holds { engine.satisfied_holds(&plan, queue)? } else { Vec::new() };
        if !is_due && satisfied.is_empty() {
            return Ok(Batch::default());
        }
        engine.collect(snapshot)?;
        self.prepare_batch(engine.store.claim(snapshot, max, &satisfied)?)
    }

    pub(super) fn prepare_batch(&self, Claim { queue, generation, leased, failed }: Claim) -> Result<Batch> {
        let engine = &*self.inner;
        let mut batch = Batch::default();
        let expired = |(id, attempt, reason)| Setback { id, attempt, state: State::Failed, reason, failure: None };
        batch.setbacks.extend(failed.into_iter().map(expired));
        if leased.is_empty() {
            return Ok(batch);
        }

        let tokens: Vec<LeaseToken> = leased.iter().map(|claimed| claimed.token).collect();
        let _kept = engine.renewer.keep(tokens.clone(), queue.settings.lease, Duration::ZERO);
        let delivered = engine.plan_for(generation).and_then(|plan| self.deliver(&plan, &queue, leased, &mut batch));
        if delivered.is_err() {
            // The messages are not at fault. If this fails, their leases expire.
            let _ = self.settle_batch(tokens.into_iter().map(|token| (token, super::Verdict::Release)));
        }
        delivered.map(|()| batch)
    }

    fn deliver(&self, plan: &Plan, queue: &Queue, leased: Vec<Claimed>, batch: &mut Batch) -> Result<()> {
        let mut undelivered = Undelivered::default();
        let claimed_at = Instant::now();
        let successes = self.run_chains(plan, queue, leased, &mut undelivered)?;
        let count = successes.len();
        let staged = self.stage(queue, successes)?;
        batch.has_put_back = staged.len() < count;
        for Success { token, attempt, salt, onward, filtered_by, .. } in staged {
            if onward.is_empty() {
                let end = filtered_by.map_or(End::Done(Event::Routed), End::Filter);
                undelivered.push(Settlement { token, end, log: None }, attempt, None);
                continue;
            }
            let root_id = token.message.to_string();
            let messages = onward.into_iter().map(|output| OutputMessage::new(&root_id, output)).collect();
            batch.deliveries.push(Delivery {
                engine: self.clone(),
                token,
                attempt,
                salt,
                lease: queue.settings.lease,
                backoff: queue.settings.wait_after(attempt),
                claimed_at,
                messages,
            });
        }
        self.settle_undelivered(undelivered, batch)
    }

    fn run_chains(
        &self,
        plan: &Plan,
        queue: &Queue,
        leased: Vec<Claimed>,
        undelivered: &mut Undelivered,
    ) -> Result<Vec<Success>> {
        let engine = &*self.inner;
        let mut tasks = Vec::with_capacity(leased.len());
        let mut tokens = Vec::with_capacity(leased.len());
        let now = engine.store.local_now();
        for Claimed { token, attempt, submission, batch, content } in leased {
            let mut refuse = |end, failure| undelivered.push(Settlement { token, end, log: None }, attempt, failure);
            let mut job = match content {
                Ok(Content { envelope, salt, payload }) => Job {
                    envelope,
                    payload,
                    message: Some(token.message),
                    submission: Some(submission),
                    attempt,
                    now,
                    salt: salt.combined_with(engine.salt),
                    is_timed: engine.observer.is_some(),
                    ..Job::default()
                },
                Err(damage) => {
                    let alone = |_| End::SetAside(vec![(token.message, Some(damage.to_string()))]);
                    refuse(batch.map_or_else(|| End::Fail(damage.to_string()), alone), None);
                    continue;
                }
            };
            if let Some(end) = batch.map(|id| engine.add_followers(plan, token, id, &mut job)).transpose()?.flatten() {
                refuse(end, None);
                continue;
            }
            match engine.dequeue_chain(plan, queue, &job.envelope) {
                Ok(chain) => {
                    require_of_outputs(&mut job, &chain, queue);
                    tokens.push(token);
                    tasks.push(Task { chain, job });
                }
                Err(Obstacle::Requirement(reason)) => refuse(hold(&job.envelope, reason, None), None),
                Err(Obstacle::Rule(Unavailable { rule, reason })) => {
                    let failure = job.failure(FailureKind::Unavailable, &rule, reason);
                    refuse(hold(&job.envelope, failure.to_string(), None), Some(failure));
                }
            }
        }
        let outcomes = engine.run_observed(plan, &mut tasks, &*engine.store)?;
        let mut successes = Vec::with_capacity(tasks.len());
        let mut loaded = 0;
        for ((task, token), Outcome { outputs, side_effects, log, ending, .. }) in
            tasks.iter().zip(tokens).zip(outcomes)
        {
            let attempt = task.job.attempt;
            let log = log_text(&log);
            let token = LeaseToken { chain: task.chain.id, ..token };
            if let Some(failure) = ending.failure {
                let end = match ending.dead_end {
                    Some(dead_end) => engine.hold_behind_rematch(plan, task, dead_end, &failure),
                    None if !ending.faulty_members.is_empty()
                        && (!failure.is_retryable() || attempt >= queue.settings.max_attempts) =>
                    {
                        End::SetAside(
                            ending.faulty_members.iter().map(|(id, own)| (*id, Some(own.to_string()))).collect(),
                        )
                    }
                    None => end_after(&failure, task),
                };
                let failure = (ending.dead_end != Some(DeadEnd::Requirement)).then_some(failure);
                undelivered.push(Settlement { token, end, log }, attempt, failure);
                continue;
            }
            loaded += outputs.loaded_size();
            if !successes.is_empty() && engine.runner.max_loaded_output().is_some_and(|most| loaded > most) {
                // The batch has no room for this message's outputs, so a later claim takes it.
                undelivered.push(Settlement { token, end: End::Release, log: None }, attempt, None);
                continue;
            }
            let mut onward = outputs.into_vec()?;
            let ports = onward.extract_if(.., |output| output.port.is_some()).collect();
            successes.push(Success {
                token,
                attempt,
                salt: task.job.salt,
                log,
                onward,
                ports,
                filtered_by: ending.filtered_by,
                side_effects,
            });
        }
        Ok(successes)
    }

    /// Writes what must be on disk before the hand-over, and leaves out those whose lease was lost meanwhile.
    fn stage(&self, queue: &Queue, mut successes: Vec<Success>) -> Result<Vec<Success>> {
        let stagings = successes.iter().map(|Success { token, log, onward, ports, side_effects, .. }| Staging {
            side_effects,
            token: *token,
            log: log.as_deref(),
            ports,
            delivered: if queue.settings.keep_delivered { onward } else { &[] },
        });
        let stagings: Vec<Staging> = stagings
            .filter(|each| {
                each.log.is_some()
                    || !each.ports.is_empty()
                    || !each.delivered.is_empty()
                    || !each.side_effects.is_empty()
            })
            .collect();
        if !stagings.is_empty() {
            let results = self.inner.store.stage(&stagings)?;
            let lost = stagings.iter().zip(results).filter(|(_, result)| result.is_err());
            let lost: Vec<LeaseToken> = lost.map(|(staging, _)| staging.token).collect();
            successes.retain(|success| !lost.contains(&success.token));
        }
        Ok(successes)
    }

    fn settle_undelivered(&self, Undelivered { settlements, details }: Undelivered, batch: &mut Batch) -> Result<()> {
        if settlements.is_empty() {
            return Ok(());
        }
        let states = self.inner.store.settle(&settlements)?;
        self.inner.purge_if_due(states.len());
        for ((Settlement { token, end, .. }, (attempt, failure)), state) in
            settlements.into_iter().zip(details).zip(states)
        {
            // A stale token means that another consumer has the message now.
            let (id, Ok(state)) = (token.message, state) else { continue };
            match end {
                End::Fail(reason) | End::Retry { reason, .. } | End::Hold { reason, .. } | End::Expire(reason) => {
                    batch.setbacks.push(Setback { id, attempt, state, reason, failure });
                }
                End::Done(_) | End::Filter(_) => batch.filtered.push(id),
                End::SetAside(members) => {
                    batch.has_put_back = true;
                    let mut failure = failure;
                    for (id, reason) in members.into_iter().filter_map(|(id, reason)| Some((id, reason?))) {
                        batch.setbacks.push(Setback { id, attempt, state, reason, failure: failure.take() });
                    }
                }
                End::Release | End::Postpone | End::Park { .. } => {}
            }
        }
        batch.setbacks.sort_by_key(|setback| setback.id);
        Ok(())
    }
}

fn end_after(failure: &Failure, Task { chain, job }: &Task) -> End {
    let reason = failure.to_string();
    match failure.kind {
        FailureKind::Permanent => End::Fail(reason),
        FailureKind::Retryable | FailureKind::Crashed => End::Retry { reason, after: failure.retry_after },
        FailureKind::Unavailable => {
            hold(&job.envelope, reason, Some((chain, failure.retry_after.unwrap_or(SUSPENSION))))
        }
    }
}
