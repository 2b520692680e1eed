//! Holds a worker to its limits, from samples of where it is and how much memory it has.

use std::time::{Duration, Instant};

use super::shared::Place;

pub(super) const SAMPLE_EVERY: Duration = Duration::from_millis(20);
/// A longer gap means that we were not running, as after Ctrl-Z, and says nothing about the class.
const LONGEST_GAP: Duration = Duration::from_millis(500);

/// Why a worker is gone.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Death {
    /// What it was doing. Duty 0 blames none.
    pub place: Place,
    pub reason: String,
}

pub(super) struct Watch {
    max_memory: u64,
    sampled: Instant,
    duty: u64,
    /// By each rule of that duty's chain.
    spent: Vec<Duration>,
    resident: u64,
    weighed: Instant,
    /// What earlier duties had left behind.
    resident_before: u64,
}

impl Watch {
    pub fn new(max_memory: u64) -> Self {
        let now = Instant::now();
        Self { max_memory, sampled: now, weighed: now, duty: 0, spent: Vec::new(), resident: 0, resident_before: 0 }
    }

    /// Starts the count again, for a new order.
    pub fn restart(&mut self) {
        self.sampled = Instant::now();
        self.spent.clear();
    }

    /// Does work of the parent's, whose time no sample charges to a rule.
    pub fn without_charge<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (started, result) = (Instant::now(), work());
        self.sampled += started.elapsed();
        result
    }

    pub fn is_due(&self) -> bool {
        self.sampled.elapsed() >= SAMPLE_EVERY
    }

    /// Whether so much has built up that the worker should be replaced. Quick orders end before any sample is due,
    /// so this weighs it too, though no more often.
    pub fn is_bloated(&mut self, resident: impl FnOnce() -> u64) -> bool {
        if self.weighed.elapsed() >= SAMPLE_EVERY {
            (self.resident, self.weighed) = (resident(), Instant::now());
        }
        self.resident > self.max_memory / 2
    }

    /// Checks the memory, and charges the time since the last sample to the rule at `place`.
    pub fn sample(&mut self, now: Instant, place: Place, allowed: Duration, resident: u64) -> Result<(), Death> {
        let gap = now.duration_since(std::mem::replace(&mut self.sampled, now)).min(LONGEST_GAP);
        self.charge(place, if place.duty == self.duty { gap } else { Duration::ZERO });
        (self.resident, self.weighed) = (resident, now);
        if resident > self.max_memory {
            // A leak is not the fault of the message that happens to cross the line. A new worker will tell.
            let has_leaked = place.duty > 1 && self.resident_before > self.max_memory / 4;
            let reason = format!("the worker was stopped at its memory limit of {} MiB", self.max_memory >> 20);
            return Err(Death { place: if has_leaked { Place::default() } else { place }, reason });
        }
        self.check_time(place, allowed)
    }

    pub fn charge(&mut self, place: Place, time: Duration) {
        if place.duty != self.duty {
            (self.duty, self.resident_before) = (place.duty, self.resident);
            self.spent.clear();
        }
        self.spent.resize(self.spent.len().max(place.position + 1), Duration::ZERO);
        self.spent[place.position] += time;
    }

    pub fn check_time(&self, place: Place, allowed: Duration) -> Result<(), Death> {
        if place.duty == self.duty && self.spent.get(place.position).is_some_and(|spent| *spent > allowed) {
            return Err(Death { place, reason: format!("the worker was stopped at the timeout of {allowed:?}") });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes samples 100 ms apart, with 250 ms and 100 bytes allowed, and gives the first fatal one with its place.
    fn first_death(samples: &[(u64, usize, u64)]) -> Option<(usize, Place)> {
        let mut watch = Watch::new(100);
        samples.iter().enumerate().find_map(|(at, &(duty, position, resident))| {
            let now = watch.sampled + Duration::from_millis(100);
            let death =
                watch.sample(now, Place { duty, position, line: None }, Duration::from_millis(250), resident).err()?;
            Some((at, death.place))
        })
    }

    #[test]
    fn time_adds_up_for_each_rule_within_one_stream() {
        let taking_turns = [(1, 0, 0), (1, 1, 0), (1, 0, 0), (1, 1, 0), (1, 0, 0), (1, 1, 0)];
        assert_eq!(first_death(&taking_turns), Some((5, Place { duty: 1, position: 1, line: None })));
        assert_eq!(first_death(&[(1, 0, 0), (1, 0, 0), (1, 0, 0), (2, 0, 0), (2, 0, 0), (2, 0, 0)]), None);
    }

    #[test]
    fn a_runaway_is_blamed_and_a_slow_leak_is_not() {
        assert_eq!(
            first_death(&[(1, 0, 10), (2, 3, 70), (2, 3, 130)]),
            Some((2, Place { duty: 2, position: 3, line: None }))
        );
        assert_eq!(first_death(&[(1, 0, 10), (2, 0, 99), (3, 0, 101)]), Some((2, Place::default())));
    }

    #[test]
    fn a_suspended_parent_blames_nobody() {
        let mut watch = Watch::new(100);
        let tomorrow = watch.sampled + Duration::from_secs(86_400);
        assert_eq!(watch.sample(tomorrow, Place::default(), Duration::from_secs(1), 0), Ok(()));
    }
}
