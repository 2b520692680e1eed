//! What a dispatcher's threads share, under one lock.

use std::collections::VecDeque;
use std::time::Instant;

use super::Halt;
use super::health::Health;
use super::job::Job;
use crate::Pace;
use crate::setup::OpenDestination;

pub struct State {
    pub targets: Vec<TargetState>,
    /// How many claimers are in a claim.
    pub claiming: usize,
    /// The last claim found nothing, so one claimer is enough to watch the queue.
    pub is_drained: bool,
    /// Keeps a claim short where the rules are slow.
    pub claim_pace: Pace,
    /// How many messages of the last claim were parked. The next is larger, to get past them in few commits.
    pub last_parked: usize,
    /// The last claim was large, so the next need not wait for a free worker.
    pub has_backlog: bool,
    /// While a claim runs ahead of the demand, the destination's `parkings` when it began.
    pub ahead_since: Option<u64>,
    /// How many more attempts may be made.
    pub attempts_left: usize,
    /// How many threads wait for the database to take their verdicts. A claim meanwhile could repeat their messages.
    pub unsettled: usize,
    pub store_error: Option<String>,
    pub is_ending: bool,
    pub has_panicked: bool,
    pub halt: Option<Halt>,
}

pub struct TargetState {
    /// Leased messages that no worker has taken yet, oldest first.
    pub inbox: VecDeque<Job>,
    /// How many of its workers have a task.
    pub busy: usize,
    /// How many threads are handing its messages back. Newer ones must not pass those.
    pub handing_back: usize,
    /// Its lane may hold messages, so newer ones must go there too.
    pub has_parked: bool,
    /// Counts the times that messages were parked, so that a lane found empty is known to have stayed so.
    pub parkings: u64,
    /// Other nodes park messages too, so an idle worker looks into the lane now and then.
    pub lane_checked_at: Instant,
    /// It is down, and its lane had nothing to probe with.
    pub needs_probe_message: bool,
    pub health: Health,
    pub pace: Pace,
}

impl State {
    pub fn new(destinations: &[OpenDestination], max_attempts: Option<usize>, detects_runs: bool) -> Self {
        let target = |open: &OpenDestination| TargetState {
            inbox: VecDeque::new(),
            busy: 0,
            handing_back: 0,
            has_parked: open.info.lane.is_some(),
            parkings: 0,
            lane_checked_at: Instant::now(),
            needs_probe_message: false,
            health: Health::new(detects_runs),
            pace: Pace::new(open.batch_sizes.clone()),
        };
        let smallest = destinations.iter().map(|open| *open.batch_sizes.start()).min().unwrap_or(1);
        let largest = destinations.iter().map(|open| *open.batch_sizes.end()).max().unwrap_or(1);
        Self {
            targets: destinations.iter().map(target).collect(),
            claiming: 0,
            is_drained: false,
            claim_pace: Pace::new(smallest..=largest),
            last_parked: 0,
            has_backlog: false,
            ahead_since: None,
            attempts_left: max_attempts.unwrap_or(usize::MAX),
            unsettled: 0,
            store_error: None,
            is_ending: false,
            has_panicked: false,
            halt: None,
        }
    }

    /// Whether no thread holds a message.
    pub fn is_idle(&self) -> bool {
        self.claiming == 0 && self.targets.iter().all(|it| it.busy + it.handing_back == 0 && it.inbox.is_empty())
    }
}
