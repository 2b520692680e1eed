//! Runs a past submission through today's Enqueue rules, in place of what it gave then.

use std::ops::ControlFlow;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashSet;
use sha2::{Digest, Sha256};

use crate::queue::order_key;
use crate::queue::{Engine, Inner, log_text};
use crate::rules::ERROR_PORT;
use crate::runner::Unavailable;
use crate::store::{Original, PortCounts, Rerun, Submission, count_ports};
use crate::stream::{Job, Outcome, Spool, Task};
use crate::{
    Error, FailureKind, MessageFilter, Repeats, ReplayOptions, Replayed, Result, Stage, SubmissionOutcome,
    SubmissionSummary,
};

impl Engine {
    /// Runs a submission through today's Enqueue rules, from its original or from a `corrected` payload.
    ///
    /// One transaction stores the result and cancels the submission's undelivered messages. That can happen once for
    /// each submission; the replay is a new one. After an error nothing has changed.
    ///
    /// ```
    /// use message_transform::{NewMessage, ReplayOptions};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let engine = message_transform::Engine::builder(folder.path().join("orders.db")).open()?;
    /// let wrong = engine.enqueue(NewMessage::new("inbox/Orders", r#"{"net":1250}"#))?;
    /// let replayed = engine.replay(wrong.submission, Some(r#"{"net":12.50}"#.into()), ReplayOptions::default())?;
    /// assert_eq!(replayed.cancelled, [wrong.messages[0].id]);
    /// # Ok::<(), message_transform::Error>(())
    /// ```
    pub fn replay(&self, submission: i64, corrected: Option<Vec<u8>>, options: ReplayOptions) -> Result<Replayed> {
        let limits = &self.inner.runner.limits;
        let mut original = self.inner.original(submission)?;
        if let Some(payload) = corrected {
            limits.check_payload(payload.len()).map_err(|_| Error::TooLarge(limits.max_payload))?;
            original.payload = Bytes::from(payload);
        }
        self.inner.replay(&original, ReplayOptions { again: true, ..options })
    }

    /// How many submissions [`Engine::replay_all`] would take up as things stand.
    pub fn count_replayable(&self, filter: &MessageFilter, options: ReplayOptions) -> Result<u64> {
        self.inner.store.count_replayable(filter, options.again)
    }

    /// What [`Engine::replay_all`] would give consumers a second time.
    pub fn count_repeats(&self, filter: &MessageFilter, options: ReplayOptions) -> Result<Repeats> {
        let store = &self.inner.store;
        let mut delivered = 0;
        let mut partly_purged = 0;
        self.inner.each_page(
            filter,
            |page| store.find_replayable(page, options.again),
            |ids| {
                delivered += store.count_delivered(ids, options.repeat_ports)?;
                partly_purged += store.count_partly_purged(ids)?;
                Ok(ControlFlow::Continue(()))
            },
        )?;
        Ok(Repeats { delivered, partly_purged })
    }

    /// Replays each submission that passes a filter and has not been replayed, and gives `report` its own outcome.
    ///
    /// After an error that is worth retrying, later submissions with that order key are refused too.
    pub fn replay_all(
        &self,
        filter: &MessageFilter,
        options: ReplayOptions,
        mut report: impl FnMut(&SubmissionSummary, Result<Replayed>) -> ControlFlow<()>,
    ) -> Result<()> {
        let engine = &*self.inner;
        let mut stalled = HashSet::default();
        let mut replay = |original: &Original| {
            let key = order_key(&original.envelope);
            let result = match key.clone().filter(|key| stalled.contains(key)) {
                Some((.., key)) => Err(Error::OutOfOrder(key)),
                None => engine.replay(original, options),
            };
            stalled.extend(key.filter(|_| result.as_ref().is_err_and(Error::is_retryable)));
            report(&original.summary, result)
        };
        let find = |page: &MessageFilter| engine.store.find_replayable(page, options.again);
        engine.each_few_originals(filter, find, |originals| Ok(originals.iter().try_for_each(&mut replay)))
    }
}

impl Inner {
    pub(crate) fn original(&self, submission: i64) -> Result<Original> {
        self.store.take_originals(&mut &[submission][..])?.pop().ok_or_else(|| Error::no_submission(submission))
    }

    /// Gives the submissions that `find` finds for a filter, a few at a time.
    pub(crate) fn each_few_originals(
        &self,
        filter: &MessageFilter,
        find: impl Fn(&MessageFilter) -> Result<Vec<i64>>,
        mut take: impl FnMut(Vec<Original>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.each_page(filter, find, |mut ids| {
            while !ids.is_empty() {
                if take(self.store.take_originals(&mut ids)?)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    /// The salt for a submission's replay. It differs from the first run's, and stays the same if the replay is retried.
    pub(crate) fn replay_salt(&self, submission: i64) -> i64 {
        let digest = Sha256::digest([self.salt, submission].map(i64::to_le_bytes).as_flattened());
        i64::from_le_bytes(*digest.first_chunk().expect("a digest has 32 bytes"))
    }

    fn replay(&self, Original { summary, envelope, payload }: &Original, options: ReplayOptions) -> Result<Replayed> {
        let earlier = self.store.prepare_replay(summary.id)?;
        if summary.outcome == SubmissionOutcome::Failed && !options.again {
            self.store.find_duplicates(&[(envelope, payload)])?.remove(0).map_or(Ok(()), Err)?;
        }
        let envelope = envelope.clone();
        let payload = payload.clone();
        let plan = self.plan()?;
        let (now, salt) = (self.store.local_now(), self.replay_salt(summary.id));
        let job = Job {
            envelope,
            payload,
            submission: Some(summary.id),
            attempt: 1,
            now,
            salt,
            is_timed: self.observer.is_some(),
            ..Job::default()
        };
        let context = plan.context(&*self.store, false);
        let chain = plan
            .chain(&self.runner, context, Stage::Enqueue, &job.envelope)
            .map_err(|Unavailable { rule, reason }| job.failure(FailureKind::Unavailable, &rule, reason))?;
        let mut task = Task { chain, job };
        let Outcome { mut outputs, side_effects, log, ending, .. } =
            self.run_observed(&plan, std::slice::from_mut(&mut task), &*self.store)?.remove(0);
        ending.failure.map_or(Ok(()), Err)?;

        let port_counts = count_ports(&mut outputs)?;
        let withheld_ports = if options.repeat_ports { Vec::new() } else { repeats(&earlier, &port_counts)? };
        let new = Submission {
            envelope: task.job.envelope,
            payload: task.job.payload,
            delay: Duration::ZERO,
            chain: task.chain.id,
            log: log_text(&log),
            error: None,
            outputs: without(outputs, &withheld_ports)?,
            filtered_by: ending.filtered_by,
            replay_of: None,
            side_effects,
        };
        self.store.replay(&mut Rerun {
            old: summary.id,
            new,
            withheld_ports,
            port_counts,
            despite_receipt: options.again,
        })
    }
}

/// The ports whose output would be a repeat. Output to the `error` port is never withheld, or a record would be lost.
fn repeats(earlier: &PortCounts, now: &PortCounts) -> Result<Vec<String>> {
    let both = now
        .iter()
        .filter(|(port, _)| *port != ERROR_PORT)
        .filter_map(|(port, now)| Some((port, earlier.get(port)?, now)));
    let repeat = |(port, earlier, now): (&String, _, _)| match earlier == now {
        true => Ok(port.clone()),
        // With different counts, there is no way to tell which messages are new.
        false => Err(Error::Invalid(format!(
            "port `{port}` got {earlier} and would now get {now} of its messages, so it can be replayed only with port \
             output repeated"
        ))),
    };
    both.map(repeat).collect()
}

fn without(mut outputs: Spool, ports: &[String]) -> Result<Spool> {
    if ports.is_empty() {
        return Ok(outputs);
    }
    let mut rest = Spool::default();
    outputs.for_each(|output| match &output.port {
        Some(port) if ports.contains(port) => Ok(()),
        _ => rest.push(output.clone()).map_err(|fault| Error::System { reason: fault.reason, retryable: true }),
    })?;
    Ok(rest)
}
