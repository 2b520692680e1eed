//! Runs a past submission through today's Enqueue rules, in place of what it gave then.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashSet;
use sha2::{Digest, Sha256};

use crate::queue::order_key;
use crate::queue::{Engine, Inner, log_text};
use crate::rules::ERROR_PORT;
use crate::runner::{Plan, Unavailable};
use crate::store::{Actor, Original, PortCounts, Rerun, Scope, Submission, Superseded, count_ports};
use crate::stream::{Job, Outcome, Output, Spool, Task};
use crate::{
    Error, FailureKind, MessageFilter, QueueName, Repeats, ReplayOptions, ReplayPlan, Replayed, Result, Stage,
    SubmissionOutcome, SubmissionSummary,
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
        let corrected = corrected.map(|payload| self.inner.within_limit(payload)).transpose()?;
        let options = ReplayOptions { again: !options.unless_resent, ..options };
        self.inner.replay(&self.actor, &self.inner.original(submission)?, corrected, options)
    }

    /// What [`Engine::replay`] would do. It is a dry run, as [`Engine::explain`] is.
    pub fn plan_replay(
        &self,
        submission: i64,
        corrected: Option<Vec<u8>>,
        options: ReplayOptions,
    ) -> Result<ReplayPlan> {
        let (engine, store) = (&*self.inner, &self.inner.store);
        let corrected = corrected.map(|payload| engine.within_limit(payload)).transpose()?;
        let original = engine.original(submission)?;
        let earlier = store.prepare_replay(submission)?;
        let rules = engine.plan()?;
        let job = engine.replay_job(&original, corrected);
        let mut plan = ReplayPlan {
            is_resent: engine.resent(&original.summary, &job)?.is_some(),
            is_partly_purged: store.count_partly_purged(&[submission])? > 0,
            corrections: store.count_corrected(&[submission])?,
            ..ReplayPlan::default()
        };
        match engine.dry_enqueue(&rules, job.clone())? {
            Err(error) => plan.error = Some(error),
            Ok(mut outputs) => {
                let mut now = PortCounts::new();
                outputs.iter().filter_map(|it| it.port.clone()).for_each(|port| *now.entry(port).or_default() += 1);
                let corrected_ports =
                    engine.corrected_ports(&rules, &original, &job, &earlier, (&now, outputs.len()))?;
                plan.withheld_ports = repeats(&earlier, &now, &corrected_ports, options)?;
                outputs.retain(|it| it.port.as_ref().is_none_or(|port| !plan.withheld_ports.contains(port)));
                plan.count(&outputs);
            }
        }
        let Superseded { cancelled, delivered } =
            store.find_superseded(submission, Scope::AllBut(&plan.withheld_ports))?;
        Ok(ReplayPlan { cancelled, delivered, ..plan })
    }

    /// How many of each queue's submissions failed, and have not been replayed.
    #[doc(hidden)]
    pub fn count_refused(&self) -> Result<BTreeMap<QueueName, u64>> {
        self.inner.store.count_refused()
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
        let mut corrections = 0;
        self.inner.each_page(
            filter,
            |page| store.find_replayable(page, options.again),
            |ids| {
                delivered += store.count_delivered(ids, options.repeat_ports)?;
                partly_purged += store.count_partly_purged(ids)?;
                corrections += store.count_corrected(ids)?;
                Ok(ControlFlow::Continue(()))
            },
        )?;
        Ok(Repeats { delivered, partly_purged, corrections })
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
                None => engine.replay(&self.actor, original, None, options),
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

    pub(super) fn within_limit(&self, payload: Vec<u8>) -> Result<Bytes> {
        let limits = &self.runner.limits;
        limits.check_payload(payload.len()).map_err(|_| Error::TooLarge(limits.max_payload)).map(|()| payload.into())
    }

    pub(super) fn replay_job(
        &self,
        Original { summary, envelope, payload }: &Original,
        corrected: Option<Bytes>,
    ) -> Job {
        Job {
            envelope: envelope.clone(),
            payload: corrected.unwrap_or_else(|| payload.clone()),
            submission: Some(summary.id),
            attempt: 1,
            now: self.store.local_now(),
            salt: self.replay_salt(summary.id),
            is_timed: self.observer.is_some(),
            ..Job::default()
        }
    }

    /// The refusal of a failed submission whose sender and id have been accepted since.
    fn resent(&self, summary: &SubmissionSummary, job: &Job) -> Result<Option<Error>> {
        if summary.outcome != SubmissionOutcome::Failed {
            return Ok(None);
        }
        Ok(self.store.find_duplicates(&[(&job.envelope, &job.payload)])?.remove(0))
    }

    /// Runs the Enqueue rules. A failure is an error, and is not journalled.
    pub(super) fn run_again(&self, plan: &Plan, job: Job) -> Result<Submission> {
        let context = plan.context(&*self.store, false);
        let chain = plan
            .chain(&self.runner, context, Stage::Enqueue, &job.envelope)
            .map_err(|Unavailable { rule, reason }| job.failure(FailureKind::Unavailable, &rule, reason))?;
        let mut task = Task { chain, job };
        let Outcome { outputs, side_effects, log, ending, .. } =
            self.run_observed(plan, std::slice::from_mut(&mut task), &*self.store)?.remove(0);
        ending.failure.map_or(Ok(()), Err)?;
        Ok(Submission {
            compressed: Default::default(),
            envelope: task.job.envelope,
            payload: task.job.payload,
            delay: Duration::ZERO,
            chain: task.chain.id,
            log: log_text(&log),
            error: None,
            outputs,
            filtered_by: ending.filtered_by,
            replay_of: None,
            side_effects,
        })
    }

    /// The ports that carry a correction, which would be lost if they were withheld: it changes a message that they
    /// get, and none of the same record that goes on. Dry runs with and without it tell that.
    fn corrected_ports(
        &self,
        plan: &Plan,
        original: &Original,
        job: &Job,
        earlier: &PortCounts,
        (now, all_outputs): (&PortCounts, usize),
    ) -> Result<Vec<String>> {
        let mut ports: Vec<String> =
            now.keys().filter(|port| *port != ERROR_PORT && earlier.contains_key(*port)).cloned().collect();
        if ports.is_empty() || job.payload == original.payload {
            return Ok(Vec::new());
        }
        let uncorrected = Job { payload: original.payload.clone(), ..job.clone() };
        let (Ok(before), Ok(after)) = (self.dry_enqueue(plan, uncorrected)?, self.dry_enqueue(plan, job.clone())?)
        else {
            let is_all_routed = now.values().sum::<u64>() == all_outputs as u64;
            return Ok(if is_all_routed { ports } else { Vec::new() });
        };
        // Without lines, records are told apart by their place. With them, that must not count, as a row may be added.
        fn identity(it: &Output) -> impl std::hash::Hash + Eq {
            (&it.port, it.envelope.line.ok_or(&it.suffix), &it.payload)
        }
        let known: HashSet<_> = before.iter().map(identity).collect();
        let changed = after.iter().filter(|it| !known.contains(&identity(it)));
        let (onward, to_ports): (Vec<_>, Vec<_>) = changed.partition(|it| it.port.is_none());
        let lines: HashSet<u64> = onward.iter().filter_map(|it| it.envelope.line).collect();
        let suffixes: HashSet<&str> = onward.iter().map(|it| it.suffix.as_str()).collect();
        // A copy or an acknowledgement is made from the message that goes on, and so has its id in front.
        let goes_on = |it: &Output| {
            let mut ancestors = it.suffix.match_indices('.').map(|(end, _)| &it.suffix[..end]);
            it.envelope.line.is_some_and(|line| lines.contains(&line))
                || ancestors.any(|ancestor| suffixes.contains(ancestor))
        };
        ports.retain(|port| to_ports.iter().any(|it| it.port.as_ref() == Some(port) && !goes_on(it)));
        Ok(ports)
    }

    fn replay(
        &self,
        actor: &Actor,
        original: &Original,
        corrected: Option<Bytes>,
        options: ReplayOptions,
    ) -> Result<Replayed> {
        let old = original.summary.id;
        let earlier = self.store.prepare_replay(old)?;
        let job = self.replay_job(original, corrected);
        if !options.again {
            self.resent(&original.summary, &job)?.map_or(Ok(()), Err)?;
        }
        let plan = self.plan()?;
        let mut new = self.run_again(&plan, job.clone())?;
        let port_counts = count_ports(&mut new.outputs)?;
        let corrected_ports =
            self.corrected_ports(&plan, original, &job, &earlier, (&port_counts, new.outputs.len()))?;
        let withheld_ports = repeats(&earlier, &port_counts, &corrected_ports, options)?;
        new.outputs = without(new.outputs, &withheld_ports)?;
        let despite_receipt = options.again;
        self.store.replay(actor, &mut Rerun { old, new, withheld_ports, port_counts, despite_receipt })
    }
}

impl ReplayPlan {
    pub(super) fn count(&mut self, outputs: &[Output]) {
        for output in outputs {
            *self.queued.entry(output.envelope.queue.clone()).or_default() += 1;
            self.rejected += u64::from(output.port.as_deref() == Some(ERROR_PORT));
        }
    }
}

/// The ports whose output would be a repeat. Output to the `error` port is never withheld, or a record would be lost.
fn repeats(
    earlier: &PortCounts,
    now: &PortCounts,
    corrected: &[String],
    options: ReplayOptions,
) -> Result<Vec<String>> {
    let both = now
        .iter()
        .filter(|(port, _)| !options.repeat_ports && *port != ERROR_PORT && !corrected.contains(port))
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
