//! Decides whether a failure is the message's fault or an outage, and how a destination that is down is probed.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use message_transform::{Delivery, Pick, Refund, Verdict as Settlement};

use crate::runtime::backoff::Backoff;
use crate::{Outage, Verdict};

/// So many different messages that are rejected in a row mean an outage.
const RUN: usize = 5;
/// After this long, an outage that one message may have caused is probed with others too.
const DOUBT_AFTER: Duration = Duration::from_secs(300);
/// A retryable rejection this shortly before an outage is taken for its start.
const PRELUDE: Duration = Duration::from_secs(60);
/// A receiver may not put us off for longer than this at one go.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
/// Messages that an operator takes away are never removed from `blamed`, so it is bounded.
const MOST_BLAMED: usize = 100_000;

/// What matters here of a delivery.
#[derive(Clone, Copy)]
pub struct Attempt {
    message: i64,
    number: u32,
    backoff: Duration,
}

impl From<&Delivery> for Attempt {
    fn from(delivery: &Delivery) -> Self {
        Self { message: delivery.id(), number: delivery.attempt(), backoff: delivery.backoff() }
    }
}

#[derive(Debug, PartialEq)]
pub enum Judgement {
    Settle(Settlement),
    /// It goes back to the queue, and spends no attempt.
    NotAttempted,
}

pub struct Health {
    detects_runs: bool,
    /// The messages that were rejected since the last one passed.
    run: Vec<Rejection>,
    refunds_due: Vec<Refund>,
    /// Messages that kept failing in an outage which another's success ended. Further failures are their own.
    blamed: HashSet<i64>,
    down: Option<Down>,
}

struct Rejection {
    refund: Refund,
    /// When it was last rejected, unless that failed it for good.
    retried_at: Option<Instant>,
}

struct Down {
    reason: String,
    backoff: Backoff,
    probe_at: Instant,
    probes: u32,
    /// From when on every second probe uses another message than the oldest.
    alternates_from: Option<Instant>,
    /// The messages whose failures made the outage, and the oldest since.
    suspects: HashSet<i64>,
    /// The last message that was probed in turn.
    cursor: i64,
}

impl Down {
    fn alternates(&self, now: Instant) -> bool {
        self.alternates_from.is_some_and(|from| from <= now)
    }

    /// The next in line keeps closest to the order. The newest gets past any number of bad messages.
    fn pick(&self, now: Instant) -> Pick {
        match self.probes % 4 {
            1 if self.alternates(now) => Pick::After(self.cursor),
            3 if self.alternates(now) => Pick::Newest,
            _ => Pick::Oldest,
        }
    }

    fn wait(&mut self, asked: Option<Duration>, now: Instant) {
        self.probe_at = now + self.backoff.next().max(asked.unwrap_or_default().min(LONGEST_WAIT));
    }

    fn probe_failed(&mut self, message: i64, reason: String, asked: Option<Duration>, now: Instant) {
        match self.pick(now) {
            Pick::Oldest => _ = self.suspects.insert(message),
            Pick::After(_) => self.cursor = message,
            Pick::Newest => {}
        }
        self.probes += 1;
        self.reason = reason;
        self.wait(asked, now);
    }
}

impl Health {
    pub fn new(detects_runs: bool) -> Self {
        Self { detects_runs, run: Vec::new(), refunds_due: Vec::new(), blamed: HashSet::new(), down: None }
    }

    pub fn is_down(&self) -> bool {
        self.down.is_some()
    }

    pub fn outage_reason(&self) -> Option<&str> {
        self.down.as_ref().map(|down| down.reason.as_str())
    }

    pub fn take_refunds(&mut self) -> Option<Vec<Refund>> {
        Some(std::mem::take(&mut self.refunds_due)).filter(|refunds| !refunds.is_empty())
    }

    /// Which message to probe with, if it is time.
    pub fn due_probe(&self, now: Instant) -> Option<Pick> {
        self.down.as_ref().filter(|down| down.probe_at <= now).map(|down| down.pick(now))
    }

    /// Ends the wait for the next probe, also one that the receiver asked for.
    pub fn probe_soon(&mut self) {
        self.down.iter_mut().for_each(|down| down.probe_at = Instant::now());
    }

    /// The probe that was due found no message.
    pub fn found_no_message(&mut self, now: Instant) {
        let Some(down) = &mut self.down else { return };
        match down.pick(now) {
            Pick::Oldest => down.wait(None, now),
            _ => (down.probes, down.cursor) = (down.probes + 1, down.suspects.iter().copied().max().unwrap_or(0)),
        }
    }

    /// For want of a message, the connection alone was tried.
    pub fn checked(&mut self, result: Result<(), String>, now: Instant) {
        match (result, &mut self.down) {
            (Err(reason), Some(down)) => {
                down.reason = reason;
                down.wait(None, now);
            }
            _ => self.down = None,
        }
    }

    /// While the destination is down, only a probe can change that: other verdicts are of sends that began earlier.
    pub fn judge(&mut self, attempt: Attempt, verdict: Verdict, is_probe: bool, now: Instant) -> Judgement {
        let is_blamed = self.down.is_none() && self.blamed.contains(&attempt.message);
        match verdict {
            Verdict::Delivered => {
                self.passed(attempt.message, is_probe, now);
                Judgement::Settle(Settlement::Ack)
            }
            // The receiver has looked at the message, so it works.
            Verdict::Refused(reason) => {
                self.run.clear();
                Judgement::Settle(Settlement::Fail(reason))
            }
            Verdict::Rejected { reason, is_final, retry_after } => {
                let is_outage = !is_blamed && self.rejected(attempt, &reason, retry_after, is_final, is_probe, now);
                if is_outage { Judgement::NotAttempted } else { own_fault(attempt, reason, is_final, retry_after) }
            }
            Verdict::Outage(outage) if is_blamed && outage.may_be_the_message => {
                own_fault(attempt, outage.reason, false, outage.retry_after)
            }
            Verdict::Outage(outage) => {
                self.failed(attempt.message, outage, is_probe, now);
                Judgement::NotAttempted
            }
            Verdict::Abandoned => Judgement::NotAttempted,
        }
    }

    fn passed(&mut self, message: i64, is_probe: bool, now: Instant) {
        self.run.clear();
        self.blamed.remove(&message);
        // If a message passes that failed before, the outage was real.
        if let Some(down) = self.down.take_if(|_| is_probe)
            && down.alternates(now)
            && !down.suspects.contains(&message)
        {
            if self.blamed.len() > MOST_BLAMED {
                self.blamed.clear();
            }
            self.blamed.extend(down.suspects);
        }
    }

    /// Gives whether the rejection counts as an outage.
    fn rejected(
        &mut self,
        attempt: Attempt,
        reason: &str,
        asked: Option<Duration>,
        is_final: bool,
        is_probe: bool,
        now: Instant,
    ) -> bool {
        let Attempt { message, number, .. } = attempt;
        let of_run = || format!("{RUN} or more messages in a row were not accepted: {reason}");
        match &mut self.down {
            Some(_) if !is_probe => return true,
            Some(down) if down.alternates(now) => {
                down.probe_failed(message, of_run(), asked, now);
                return true;
            }
            // The receiver can be reached again, and may have something against this message.
            _ => self.down = None,
        }
        let retried_at = (!is_final).then_some(now);
        if let Some(earlier) = self.run.iter_mut().find(|earlier| earlier.refund.message == message) {
            let refund = Refund { message, last_attempt: number, attempts: earlier.refund.attempts + 1 };
            *earlier = Rejection { refund, retried_at };
        } else if self.run.len() + 1 == RUN {
            self.go_down(message, of_run(), asked, Some(now), now);
        } else if self.detects_runs {
            self.run.push(Rejection { refund: Refund { message, last_attempt: number, attempts: 1 }, retried_at });
        }
        self.is_down()
    }

    fn failed(&mut self, message: i64, outage: Outage, is_probe: bool, now: Instant) {
        let alternates_from = outage.may_be_the_message.then_some(now + DOUBT_AFTER);
        match &mut self.down {
            None => {
                self.run.retain(|earlier| earlier.retried_at.is_some_and(|at| now - at < PRELUDE));
                self.go_down(message, outage.reason, outage.retry_after, alternates_from, now);
            }
            Some(down) if is_probe => {
                down.probe_failed(message, outage.reason, outage.retry_after, now);
                down.alternates_from = alternates_from.map(|from| down.alternates_from.unwrap_or(from));
            }
            Some(_) => {}
        }
    }

    /// The rejections in `run` are taken for the start of the outage, and are refunded.
    fn go_down(
        &mut self,
        message: i64,
        reason: String,
        asked: Option<Duration>,
        alternates_from: Option<Instant>,
        now: Instant,
    ) {
        let suspects: HashSet<i64> = self.run.iter().map(|earlier| earlier.refund.message).chain([message]).collect();
        let cursor = suspects.iter().copied().max().unwrap_or(message);
        self.refunds_due.extend(self.run.drain(..).map(|earlier| earlier.refund));
        let backoff = Backoff::default();
        let mut down = Down { reason, backoff, probe_at: now, probes: 0, alternates_from, suspects, cursor };
        down.wait(asked, now);
        self.down = Some(down);
    }
}

fn own_fault(attempt: Attempt, reason: String, is_final: bool, asked: Option<Duration>) -> Judgement {
    Judgement::Settle(match asked.map(|wait| wait.min(LONGEST_WAIT)) {
        _ if is_final => Settlement::Fail(reason),
        // A shorter wait than the queue's own would spend the attempts sooner.
        Some(wait) if wait > attempt.backoff => Settlement::RetryAfter(wait, reason),
        _ => Settlement::Retry(reason),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A destination with a clock that jumps to each probe.
    struct Trial {
        health: Health,
        now: Instant,
    }

    impl Trial {
        fn new() -> Self {
            Self { health: Health::new(true), now: Instant::now() }
        }

        /// Gives whether the attempt counted.
        fn send(&mut self, message: i64, verdict: Verdict) -> bool {
            let attempt = Attempt { message, number: 1, backoff: Duration::from_secs(10) };
            let is_probe = self.health.is_down();
            self.health.judge(attempt, verdict, is_probe, self.now) != Judgement::NotAttempted
        }

        fn next_probe(&mut self) -> (Pick, Duration) {
            let wait = self.health.down.as_ref().unwrap().probe_at - self.now;
            self.now += wait;
            (self.health.due_probe(self.now).unwrap(), wait)
        }

        fn refunded(&mut self) -> Vec<(i64, u32)> {
            self.health.take_refunds().into_iter().flatten().map(|it| (it.message, it.attempts)).collect()
        }
    }

    fn error_500() -> Verdict {
        Verdict::retry("500")
    }

    #[test]
    fn an_outage_is_probed_with_the_oldest_for_ever_and_at_least_every_30_seconds() {
        let mut trial = Trial::new();
        let mut waits = Vec::new();
        for _ in 0..100 {
            assert!(!trial.send(1, Verdict::outage("401")));
            let (pick, wait) = trial.next_probe();
            assert_eq!(pick, Pick::Oldest);
            waits.push(wait);
        }
        assert!(waits.is_sorted() && waits[0] < Duration::from_secs(1) && waits[99] == Duration::from_secs(30));
        assert!(trial.send(1, Verdict::Delivered) && !trial.health.is_down());
    }

    #[test]
    fn retry_after_holds_for_up_to_a_day() {
        for (asked, wait) in [(3600, 3600), (u64::MAX, 24 * 3600)] {
            let mut trial = Trial::new();
            trial.send(
                1,
                Verdict::Outage(Outage { retry_after: Some(Duration::from_secs(asked)), ..Outage::default() }),
            );
            assert_eq!(trial.next_probe().1.as_secs(), wait);
        }
    }

    #[test]
    fn only_five_different_messages_in_a_row_are_an_outage() {
        let mut trial = Trial::new();
        assert!([1, 2, 3, 4].into_iter().all(|message| trial.send(message, error_500())));
        trial.send(5, Verdict::Delivered);
        assert!([6, 6, 6, 7, 8, 9, 6].into_iter().all(|message| trial.send(message, error_500())));
        assert!(!trial.send(10, error_500()));
        assert_eq!(trial.refunded(), [(6, 4), (7, 1), (8, 1), (9, 1)]);
    }

    #[test]
    fn bad_messages_get_no_second_refund_once_another_has_passed() {
        let mut trial = Trial::new();
        (1..=5).for_each(|message| _ = trial.send(message, error_500()));
        trial.refunded();
        for (pick, message) in [(Pick::Oldest, 1), (Pick::After(5), 6), (Pick::Oldest, 1)] {
            assert_eq!((trial.next_probe().0, trial.send(message, error_500())), (pick, false));
        }
        assert_eq!((trial.next_probe().0, trial.send(99, Verdict::Delivered)), (Pick::Newest, true));
        assert!((1..=5).all(|message| trial.send(message, error_500())));
        assert!(!trial.health.is_down() && trial.refunded().is_empty());
    }

    #[test]
    fn an_outage_that_the_oldest_ends_blames_nobody() {
        let mut trial = Trial::new();
        (1..=5).for_each(|message| _ = trial.send(message, error_500()));
        trial.send(1, Verdict::Delivered);
        (2..=6).for_each(|message| _ = trial.send(message, error_500()));
        assert!(trial.health.is_down());
    }

    #[test]
    fn a_message_that_makes_a_gateway_time_out_stops_the_queue_for_five_minutes() {
        let mut trial = Trial::new();
        let started = trial.now;
        assert!(!trial.send(1, Verdict::doubtful_outage("504")));
        while trial.next_probe().0 == Pick::Oldest {
            assert!(!trial.send(1, Verdict::doubtful_outage("504")));
        }
        assert!((300..=360).contains(&(trial.now - started).as_secs()));
        trial.send(2, Verdict::Delivered);
        assert!(trial.send(1, Verdict::doubtful_outage("504")));
        assert!(!trial.send(1, Verdict::outage("refused")));
    }

    #[test]
    fn an_outage_revives_no_message_that_failed_for_good_or_long_ago() {
        let mut trial = Trial::new();
        trial.send(1, error_500());
        trial.now += PRELUDE;
        trial.send(2, Verdict::Rejected { reason: "404".into(), is_final: true, retry_after: None });
        trial.send(3, Verdict::outage("429"));
        assert_eq!(trial.refunded(), []);
    }

    #[test]
    fn a_refusal_ends_a_run() {
        let mut trial = Trial::new();
        for message in 1..10 {
            assert!(trial.send(message, error_500()) && trial.send(-message, Verdict::Refused("400".into())));
        }
    }

    #[test]
    fn a_hang_up_just_before_an_outage_is_refunded_and_a_bad_message_after_one_is_not_spared() {
        let mut trial = Trial::new();
        assert!(trial.send(1, Verdict::retry("hung up")) && !trial.send(2, Verdict::outage("refused")));
        assert_eq!(trial.refunded(), [(1, 1)]);
        assert!(trial.send(1, error_500()) && !trial.health.is_down());
    }
}
