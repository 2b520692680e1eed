//! Enforces a worker's time and memory limits, from samples of where it is and how much memory it has.

use std::time::{Duration, Instant};

use super::shared_memory::Progress;

pub(super) const SAMPLE_EVERY: Duration = Duration::from_millis(20);
/// A longer gap means that we were not running, as after Ctrl-Z, and says nothing about the class.
const LONGEST_GAP: Duration = Duration::from_millis(500);

/// Why a worker is gone.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct WorkerExit {
    /// What it was doing. Work item 0 means that no message is at fault.
    pub progress: Progress,
    pub reason: String,
    /// It was stopped at its memory limit, or aborted as it does when an allocation fails.
    pub is_out_of_memory: bool,
}

pub(super) struct Watchdog {
    max_memory: u64,
    sampled: Instant,
    item: u64,
    /// The time taken by each rule of that work item's chain.
    spent: Vec<Duration>,
    resident: u64,
    measured: Instant,
    /// What earlier work items had left behind.
    resident_before: u64,
}

impl Watchdog {
    pub fn new(max_memory: u64) -> Self {
        let now = Instant::now();
        Self { max_memory, sampled: now, measured: now, item: 0, spent: Vec::new(), resident: 0, resident_before: 0 }
    }

    /// Starts the count again, for a new batch.
    pub fn restart(&mut self) {
        self.sampled = Instant::now();
        self.spent.clear();
    }

    /// Does work of the parent's, whose time no sample charges to a rule.
    pub fn without_charge<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.sampled += started.elapsed();
        result
    }

    pub fn is_due(&self) -> bool {
        self.sampled.elapsed() >= SAMPLE_EVERY
    }

    /// Whether so much has built up that the worker should be replaced. Quick batches end before any sample is due,
    /// so this measures the memory too, at most once a sample period.
    pub fn should_be_replaced(&mut self, resident: impl FnOnce() -> u64) -> bool {
        if self.measured.elapsed() >= SAMPLE_EVERY {
            (self.resident, self.measured) = (resident(), Instant::now());
        }
        self.resident > self.max_memory / 2
    }

    /// Checks the memory, and charges the time since the last sample to the rule at `progress`.
    pub fn sample(
        &mut self,
        now: Instant,
        progress: Progress,
        allowed: Duration,
        resident: u64,
    ) -> Result<(), WorkerExit> {
        let gap = now.duration_since(std::mem::replace(&mut self.sampled, now)).min(LONGEST_GAP);
        self.charge(progress, if progress.item == self.item { gap } else { Duration::ZERO });
        (self.resident, self.measured) = (resident, now);
        if resident > self.max_memory {
            // A leak is not the fault of the message that happens to cross the line. The message is run again in a new worker.
            let has_leaked = progress.item > 1 && self.resident_before > self.max_memory / 4;
            let reason = format!("the worker was stopped at its memory limit of {} MiB", self.max_memory >> 20);
            let progress = if has_leaked { Progress::default() } else { progress };
            return Err(WorkerExit { progress, reason, is_out_of_memory: true });
        }
        self.check_time(progress, allowed)
    }

    pub fn charge(&mut self, progress: Progress, time: Duration) {
        if progress.item != self.item {
            (self.item, self.resident_before) = (progress.item, self.resident);
            self.spent.clear();
        }
        self.spent.resize(self.spent.len().max(progress.position + 1), Duration::ZERO);
        self.spent[progress.position] += time;
    }

    pub fn check_time(&self, progress: Progress, allowed: Duration) -> Result<(), WorkerExit> {
        if progress.item == self.item && self.spent.get(progress.position).is_some_and(|spent| *spent > allowed) {
            return Err(WorkerExit {
                progress,
                reason: format!("the worker was stopped at the timeout of {allowed:?}"),
                is_out_of_memory: false,
            });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes samples 100 ms apart, with 250 ms and 100 bytes allowed, and gives the first fatal one with its progress.
    fn first_exit(samples: &[(u64, usize, u64)]) -> Option<(usize, Progress)> {
        let mut watchdog = Watchdog::new(100);
        samples.iter().enumerate().find_map(|(at, &(item, position, resident))| {
            let now = watchdog.sampled + Duration::from_millis(100);
            let exit = watchdog
                .sample(now, Progress { item, position, line: None }, Duration::from_millis(250), resident)
                .err()?;
            Some((at, exit.progress))
        })
    }

    #[test]
    fn time_adds_up_for_each_rule_within_one_stream() {
        let taking_turns = [(1, 0, 0), (1, 1, 0), (1, 0, 0), (1, 1, 0), (1, 0, 0), (1, 1, 0)];
        assert_eq!(first_exit(&taking_turns), Some((5, Progress { item: 1, position: 1, line: None })));
        assert_eq!(first_exit(&[(1, 0, 0), (1, 0, 0), (1, 0, 0), (2, 0, 0), (2, 0, 0), (2, 0, 0)]), None);
    }

    #[test]
    fn a_runaway_is_blamed_and_a_slow_leak_is_not() {
        assert_eq!(
            first_exit(&[(1, 0, 10), (2, 3, 70), (2, 3, 130)]),
            Some((2, Progress { item: 2, position: 3, line: None }))
        );
        assert_eq!(first_exit(&[(1, 0, 10), (2, 0, 99), (3, 0, 101)]), Some((2, Progress::default())));
    }

    #[test]
    fn a_suspended_parent_blames_nobody() {
        let mut watchdog = Watchdog::new(100);
        let tomorrow = watchdog.sampled + Duration::from_secs(86_400);
        assert_eq!(watchdog.sample(tomorrow, Progress::default(), Duration::from_secs(1), 0), Ok(()));
    }
}
