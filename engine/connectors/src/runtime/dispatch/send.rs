//! Gives one batch to a destination, and acts on its verdicts.

use std::time::Instant;

use super::health::Judgement;
use super::job::Job;
use super::{Dispatcher, Halt};
use crate::{Context, Destination, Outgoing, Verdict};

impl Dispatcher {
    /// Settles the jobs that end. The others go back to the inbox, or on to their next target.
    pub(super) fn send(&self, at: usize, destination: &mut dyn Destination, mut jobs: Vec<Job>, is_probe: bool) {
        if jobs.is_empty() {
            return;
        }
        let started = Instant::now();
        let verdicts = self.hand_over(at, destination, &jobs);
        self.shared.observer.sent(&self.queue, verdicts.len(), started.elapsed());

        let mut state = self.state.lock();
        state.targets[at].pace.record(verdicts.len(), started.elapsed());
        let mut judgements: Vec<Option<Judgement>> = jobs.iter().map(|_| None).collect();
        for (owner, verdict) in verdicts {
            let job = &mut jobs[owner];
            if judgements[owner].is_some() {
                continue;
            }
            judgements[owner] = match verdict {
                Verdict::Outage(outage) if !self.limits.waits_out(outage.is_permanent) => {
                    self.halt(&mut state, Halt::Outage(outage.reason));
                    Some(Judgement::NotAttempted)
                }
                Verdict::Abandoned => {
                    self.shared.observer.abandoned(&job.delivery);
                    Some(Judgement::NotAttempted)
                }
                verdict => {
                    job.sent += usize::from(verdict == Verdict::Delivered);
                    let is_whole = job.targets_left().is_empty();
                    let judgement =
                        state.targets[at].health.judge((&job.delivery).into(), verdict, is_probe, Instant::now());
                    Some(judgement).filter(|it| is_whole || *it != Judgement::Settle(message_transform::Verdict::Ack))
                }
            };
        }
        state.targets[at].needs_probe_message = false;
        self.publish(&state);

        let mut ended = Vec::new();
        let mut onward = Vec::new();
        let mut unsent = Vec::new();
        for (job, judgement) in jobs.into_iter().zip(judgements) {
            match judgement {
                Some(Judgement::Settle(verdict)) => ended.push((job, verdict)),
                _ if job.targets_left()[0] == at => unsent.push(job),
                _ => onward.push(job),
            }
        }
        unsent.into_iter().rev().for_each(|job| state.targets[at].inbox.push_front(job));
        self.changed.notify_all();
        drop(state);
        self.settle(ended);
        self.pass_on(onward, false);
    }

    /// Gives each verdict with the place of its job.
    fn hand_over(&self, at: usize, destination: &mut dyn Destination, jobs: &[Job]) -> Vec<(usize, Verdict)> {
        let size = self.state.lock().targets[at].pace.size();
        let messages = jobs.iter().enumerate().flat_map(|(owner, job)| {
            job.next_messages().map(move |message| (owner, Outgoing { delivery: &job.delivery, message }))
        });
        let (owners, batch): (Vec<usize>, Vec<Outgoing>) = messages.take(size).unzip();
        let context = Context::new(&self.shared.engine, &*self.shared.observer, &self.shared.shutdown);
        let mut verdicts = destination.send(&context, &batch);
        assert!(!verdicts.is_empty(), "a destination must give a verdict on the first message");
        for reason in verdicts.iter_mut().filter_map(Verdict::reason_mut) {
            *reason = self.targets[at].status.secrets.hide(reason);
        }
        owners.into_iter().zip(verdicts).collect()
    }
}
