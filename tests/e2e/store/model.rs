//! Random work on the queue, compared with a simple in-memory model of it.

use std::time::Duration;

use fastrand::Rng;
use message_transform::{Engine, LeaseToken, MessageFilter, NewMessage, State, Verdict};

use super::{Fixture, seconds};

on_each_store!(the_queue_agrees_with_its_model);

const LEASE: u64 = 10;
const MAX_ATTEMPTS: u32 = 3;

#[derive(Debug)]
struct Message {
    id: i64,
    key: Option<u8>,
    state: State,
    attempts: u32,
    until: u64,
    alone: bool,
    token: Option<LeaseToken>,
}

#[derive(Default)]
struct Model {
    messages: Vec<Message>,
    now: u64,
}

impl Model {
    fn is_free(&self, at: usize) -> bool {
        let key = self.messages[at].key;
        key.is_none() || self.messages[..at].iter().all(|older| older.key != key || older.state == State::Done)
    }

    fn tick(&mut self, by: u64) {
        self.now += by;
        for message in self.messages.iter_mut().filter(|each| each.state == State::Waiting && each.until <= self.now) {
            message.state = State::Ready;
        }
    }

    /// Gives the positions of the messages that it leases.
    fn claim(&mut self, max: usize) -> Vec<usize> {
        let all = 0..self.messages.len();
        let mut expired: Vec<usize> = all
            .clone()
            .filter(|at| self.messages[*at].state == State::Leased && self.messages[*at].until <= self.now)
            .collect();
        expired.sort_by_key(|at| self.messages[*at].until);
        let suspect = expired.into_iter().find(|at| {
            let message = &mut self.messages[*at];
            message.attempts -= u32::from(!message.alone);
            if message.attempts == MAX_ATTEMPTS {
                (message.state, message.token) = (State::Failed, None);
            }
            message.state != State::Failed
        });
        let ready = all.filter(|at| self.messages[*at].state == State::Ready && self.is_free(*at)).take(max);
        let chosen = suspect.map_or_else(|| ready.collect(), |at| vec![at]);
        for at in &chosen {
            let message = &mut self.messages[*at];
            (message.state, message.until, message.alone) = (State::Leased, self.now + LEASE, chosen.len() == 1);
            message.attempts += 1;
        }
        chosen
    }

    /// Gives nothing if the token is stale.
    fn settle(&mut self, token: LeaseToken, verdict: &Verdict) -> Option<State> {
        let message = self.messages.iter_mut().find(|message| message.token == Some(token))?;
        message.token = None;
        message.state = match verdict {
            Verdict::Ack => State::Done,
            Verdict::Release => {
                message.attempts -= 1;
                State::Ready
            }
            Verdict::Retry(_) if message.attempts < MAX_ATTEMPTS => State::Ready,
            Verdict::RetryAfter(wait, _) if message.attempts < MAX_ATTEMPTS => {
                message.until = self.now + wait.as_secs();
                State::Waiting
            }
            _ => State::Failed,
        };
        Some(message.state)
    }
}

struct Trial<'a> {
    engine: &'a Engine,
    queue: String,
    random: Rng,
    model: Model,
    /// Stale ones included.
    tokens: Vec<LeaseToken>,
}

impl Trial<'_> {
    fn enqueue(&mut self) {
        for _ in 0..self.random.usize(1..4) {
            let (key, delay) =
                (Some(self.random.u8(..5)).filter(|key| *key < 3), self.random.u64(..20).saturating_sub(14));
            let message =
                NewMessage::new(self.queue.as_str(), "").order_key(key.map(|key| key.to_string()).unwrap_or_default());
            let id = self.engine.enqueue(message.delay(seconds(delay))).unwrap().submission;
            let (state, until) = (if delay == 0 { State::Ready } else { State::Waiting }, self.model.now + delay);
            self.model.messages.push(Message { id, key, state, attempts: 0, until, alone: false, token: None });
        }
    }

    fn claim(&mut self) {
        let max = self.random.usize(1..4);
        let deliveries = self.engine.dequeue_batch(self.queue.as_str(), max, Duration::ZERO).unwrap().deliveries;
        let chosen = self.model.claim(max);
        let expected: Vec<_> =
            chosen.iter().map(|at| &self.model.messages[*at]).map(|each| (each.id, each.attempts)).collect();
        assert_eq!(deliveries.iter().map(|each| (each.id(), each.attempt())).collect::<Vec<_>>(), expected);
        for (at, delivery) in chosen.into_iter().zip(deliveries) {
            self.model.messages[at].token = Some(delivery.token());
            self.tokens.push(delivery.token());
        }
    }

    fn some_token(&mut self) -> Option<LeaseToken> {
        self.random.choice(&self.tokens[self.tokens.len().saturating_sub(6)..]).copied()
    }

    fn settle(&mut self) {
        let Some(token) = self.some_token() else { return };
        let verdict = match self.random.u8(..8) {
            0 => Verdict::Release,
            1 => Verdict::Retry(String::new()),
            2 => Verdict::RetryAfter(seconds(self.random.u64(1..9)), String::new()),
            3 => Verdict::Fail(String::new()),
            _ => Verdict::Ack,
        };
        assert_eq!(self.engine.settle(token, verdict.clone()).ok(), self.model.settle(token, &verdict));
    }

    fn extend(&mut self) {
        let Some(token) = self.some_token() else { return };
        let leased = self.model.messages.iter_mut().find(|message| message.token == Some(token));
        let is_good = leased.map(|message| message.until = self.model.now + LEASE).is_some();
        assert_eq!(self.engine.extend(token, None).is_ok(), is_good);
    }

    fn filter(&self) -> MessageFilter {
        let mut filter = MessageFilter::default();
        filter.queue = Some(self.queue.clone());
        filter
    }

    fn retry_failed(&mut self) {
        self.engine.recover(message_transform::Remedy::Retry, &self.filter(), |_| {}).unwrap();
        for message in self.model.messages.iter_mut().filter(|message| message.state == State::Failed) {
            (message.state, message.attempts) = (State::Ready, 0);
        }
    }

    fn compare(&self) {
        let stored = self.engine.messages(&self.filter()).unwrap();
        let stored: Vec<_> = stored.iter().map(|each| (each.id, each.state, each.attempts, each.blocked)).collect();
        let expected = self.model.messages.iter().enumerate();
        let expected = expected.map(|(at, each)| (each.id, each.state, each.attempts, !self.model.is_free(at)));
        assert_eq!(stored, expected.collect::<Vec<_>>(), "on {}", self.queue);
    }
}

fn the_queue_agrees_with_its_model(fixture: &Fixture) {
    for seed in 0..8 {
        let queue = format!("seed {seed}");
        let settings = (seconds(LEASE), MAX_ATTEMPTS, Duration::ZERO);
        fixture
            .engine
            .configure_queue(queue.as_str(), |queue| (queue.lease, queue.max_attempts, queue.backoff) = settings)
            .unwrap();
        let mut trial = Trial {
            engine: &fixture.engine,
            queue,
            random: Rng::with_seed(seed),
            model: Model::default(),
            tokens: Vec::new(),
        };
        for step in 0..400 {
            match trial.random.u8(..30) {
                0..3 => trial.enqueue(),
                3..12 => trial.claim(),
                12..24 => trial.settle(),
                24 => trial.extend(),
                25 => trial.retry_failed(),
                _ => {
                    let by = trial.random.u64(1..8);
                    fixture.clock.advance(seconds(by));
                    trial.model.tick(by);
                }
            }
            if step % 5 == 4 {
                trial.compare();
            }
        }
    }
}
