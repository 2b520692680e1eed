//! Random work with every part at once, compared with a simple in-memory model.
//!
//! The model does not say which messages share a batch. It says which may, and that all leave in the end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use message_transform::Stage::{Dequeue, Enqueue};
use message_transform::{
    ExpectationFilter, ExpectationState, LeaseToken, MessageFilter, NewMessage, Remedy, State, Verdict,
};
use serde_json::{Value, json};

use super::{Fixture, seconds, texts};

on_each_store!(exchanges_agree_with_their_model);

const WINDOW: u64 = 40;
const WITHIN: u64 = 30;
const BATCH_SIZE: usize = 3;

#[derive(Debug, Default)]
struct Invoice {
    id: i64,
    sender: u8,
    key: Option<u8>,
    is_faulty: bool,
    is_done: bool,
    /// When its answer is due, once it has been delivered.
    due: Option<u64>,
    is_answered: bool,
    is_reported: bool,
}

struct Trial<'a> {
    fixture: &'a Fixture,
    name: String,
    random: Rng,
    now: u64,
    invoices: Vec<Invoice>,
    /// When each mark ends, by sender and content.
    marks: BTreeMap<(u8, u8), u64>,
    items: BTreeSet<i64>,
    leases: Vec<(LeaseToken, Vec<usize>)>,
    members_by_key: BTreeMap<String, Vec<usize>>,
}

impl Trial<'_> {
    fn queue(&self, which: &str) -> String {
        format!("{which} {}", self.name)
    }

    fn prepare(&self) {
        let (fixture, name, out) = (self.fixture, &self.name, self.queue("out"));
        let configure = |queue: &mut message_transform::QueueSettings| {
            (queue.batch_size, queue.batch_wait, queue.batch_by) =
                (Some(BATCH_SIZE as u32), Some(seconds(15)), vec!["sender".into()]);
            (queue.depends_on, queue.backoff, queue.lease) = (vec![self.queue("items")], Duration::ZERO, seconds(9999));
        };
        fixture.engine.configure_queue(out.as_str(), configure).unwrap();
        fixture.rule(&out, Enqueue, "std.Deduplicate", &format!("{{by: ['content'], window: '{WINDOW}s'}}"), "");
        fixture.rule(&out, Dequeue, "std.Validate", "{schema: {properties: {faulty: {const: false}}}}", "");
        fixture.rule(
            &out,
            Dequeue,
            "std.Expect",
            &format!("{{name: '{name}', by: ['at'], within: '{WITHIN}s'}}"),
            "{overdue: 'alerts'}",
        );
        fixture.rule(&out, Dequeue, "std.Join", "{}", "");
        fixture.rule(&self.queue("answers"), Enqueue, "std.Fulfil", &format!("{{name: '{name}', by: ['at']}}"), "");
    }

    fn enqueue(&mut self) {
        let (sender, content, is_faulty) = (self.random.u8(..2), self.random.u8(..12), self.random.u8(..8) == 0);
        let key = Some(self.random.u8(..4)).filter(|key| *key < 2);
        let payload = json!({"at": self.invoices.len(), "content": content, "faulty": is_faulty}).to_string();
        let message = NewMessage::new(self.queue("out"), payload).sender(sender.to_string());
        let message = message.order_key(key.map(|key| key.to_string()).unwrap_or_default());
        let enqueued =
            self.fixture.engine.enqueue(message.reference(&self.name, &self.invoices.len().to_string())).unwrap();
        let is_new = self.marks.get(&(sender, content)).is_none_or(|end| *end <= self.now);
        assert_eq!(enqueued.messages.len(), usize::from(is_new));
        if is_new {
            self.marks.insert((sender, content), self.now + WINDOW);
            self.invoices.push(Invoice { id: enqueued.submission, sender, key, is_faulty, ..Invoice::default() });
        }
    }

    fn is_leased(&self, at: usize) -> bool {
        self.leases.iter().any(|(_, members)| members.contains(&at))
    }

    /// Says whether anything was due.
    fn claim(&mut self) -> bool {
        let batch =
            self.fixture.engine.dequeue_batch(self.queue("out"), self.random.usize(1..3), Duration::ZERO).unwrap();
        assert!(
            batch
                .setbacks
                .iter()
                .all(|it| self.invoices.iter().any(|invoice| invoice.id == it.id && invoice.is_faulty))
        );
        for delivery in &batch.deliveries {
            let joined: Vec<Value> = serde_json::from_str(&texts(delivery)[0]).unwrap();
            let members: Vec<usize> = joined.iter().map(|it| it["at"].as_u64().unwrap() as usize).collect();
            assert!(members.is_sorted() && members.len() <= BATCH_SIZE);
            for at in &members {
                let invoice = &self.invoices[*at];
                assert!(!invoice.is_done && !invoice.is_faulty && !self.is_leased(*at), "{invoice:?}");
                assert!(
                    invoice.sender == self.invoices[members[0]].sender
                        && self.items.iter().all(|item| *item > invoice.id)
                );
                let mut before =
                    (0..*at).filter(|older| invoice.key.is_some() && self.invoices[*older].key == invoice.key);
                assert!(
                    before.all(|older| self.invoices[older].is_done || members.contains(&older)),
                    "{invoice:?} overtakes"
                );
            }
            let key = delivery.idempotency_key(&delivery.messages()[0]);
            assert_eq!(*self.members_by_key.entry(key).or_insert(members.clone()), members);
            self.leases.push((delivery.token(), members));
        }
        !batch.is_empty()
    }

    fn settle(&mut self, verdict: Verdict) {
        let Some(at) = self.random.choice(0..self.leases.len()) else { return };
        let (token, members) = self.leases.remove(at);
        if self.fixture.engine.settle(token, verdict).unwrap() == State::Done {
            members
                .iter()
                .for_each(|at| (self.invoices[*at].is_done, self.invoices[*at].due) = (true, Some(self.now + WITHIN)));
        }
    }

    fn skip(&mut self, at: usize) {
        let applies = !self.invoices[at].is_done && !self.is_leased(at);
        assert_eq!(self.fixture.remedy(Remedy::Skip, self.invoices[at].id), u64::from(applies));
        self.invoices[at].is_done |= applies;
    }

    fn retry_failed(&self) {
        self.fixture.engine.recover(Remedy::Retry, &MessageFilter::default(), |_| {}).unwrap();
    }

    fn finish_items(&mut self) {
        assert_eq!(self.fixture.drain(&self.queue("items")).len(), std::mem::take(&mut self.items).len());
    }

    fn tick(&mut self, by: u64) {
        self.fixture.clock.advance(seconds(by));
        self.now += by;
        let mut reported: Vec<_> =
            self.fixture.alerts().iter().map(|alert| alert["message"].as_i64().unwrap()).collect();
        reported.sort_unstable();
        let is_overdue = |it: &&mut Invoice| !it.is_answered && it.due.is_some_and(|due| due <= self.now);
        let overdue = self.invoices.iter_mut().filter(is_overdue);
        let new = overdue.filter_map(|it| (!std::mem::replace(&mut it.is_reported, true)).then_some(it.id));
        assert_eq!(reported, new.collect::<Vec<_>>());
    }

    fn compare(&self) {
        let mut filter = ExpectationFilter::default();
        filter.queue = Some(self.queue("out"));
        let stored: BTreeMap<_, _> = self
            .fixture
            .engine
            .expectations(&filter)
            .unwrap()
            .iter()
            .map(|it| (it.message.unwrap(), it.state))
            .collect();
        let state = |it: &Invoice| match (it.is_answered, it.is_reported) {
            (true, _) => ExpectationState::Accepted,
            (_, true) => ExpectationState::Overdue,
            _ => ExpectationState::Open,
        };
        assert_eq!(stored, self.invoices.iter().filter(|it| it.due.is_some()).map(|it| (it.id, state(it))).collect());
        let mut filter = MessageFilter::default();
        filter.queue = Some(self.queue("out"));
        let stored = self.fixture.engine.messages(&filter).unwrap();
        assert!(
            stored
                .iter()
                .map(|it| (it.id, it.state == State::Done))
                .eq(self.invoices.iter().map(|it| (it.id, it.is_done)))
        );
        if let Some(last) = self.invoices.last() {
            filter.references = vec![(self.name.clone(), (self.invoices.len() - 1).to_string())];
            assert_eq!(self.fixture.engine.messages(&filter).unwrap()[0].id, last.id);
        }
    }

    fn step(&mut self) {
        let some = self.random.choice(self.invoices.len().saturating_sub(10)..self.invoices.len());
        match (self.random.u8(..32), some) {
            (0..9, _) | (_, None) => self.enqueue(),
            (9..15, _) => drop(self.claim()),
            (15..18, _) => self.settle(Verdict::Ack),
            (18, _) => self.settle(Verdict::Release),
            (19, _) => self.settle(Verdict::Retry(String::new())),
            (20, _) => self.settle(Verdict::Fail(String::new())),
            (21 | 22, Some(at)) => self.skip(at),
            (23, _) => self.retry_failed(),
            (24, _) => drop(self.items.insert(self.fixture.put_in(&self.queue("items"), ""))),
            (25 | 26, _) => self.finish_items(),
            (27 | 28, Some(at)) => {
                self.fixture.put_in(&self.queue("answers"), &json!({"at": at}).to_string());
                self.invoices[at].is_answered = true;
            }
            _ => {
                let by = self.random.u64(1..12);
                self.tick(by);
            }
        }
    }

    fn finish(&mut self) {
        self.finish_items();
        (0..self.invoices.len()).for_each(|at| {
            if self.invoices[at].is_faulty {
                self.skip(at)
            }
        });
        self.retry_failed();
        self.tick(15);
        while self.claim() || !self.leases.is_empty() {
            self.settle(Verdict::Ack);
            self.tick(15);
        }
        self.tick(WITHIN);
        assert!(self.invoices.iter().all(|it| it.is_done), "{:?}", self.invoices);
    }
}

fn exchanges_agree_with_their_model(fixture: &Fixture) {
    for seed in 0..4 {
        let mut trial = Trial {
            fixture,
            name: format!("seed{seed}"),
            random: Rng::with_seed(seed),
            now: 0,
            invoices: Vec::new(),
            marks: BTreeMap::new(),
            items: BTreeSet::new(),
            leases: Vec::new(),
            members_by_key: BTreeMap::new(),
        };
        trial.prepare();
        for step in 0..250 {
            trial.step();
            if step % 10 == 9 {
                trial.compare();
            }
        }
        trial.finish();
        trial.compare();
        assert!(trial.members_by_key.values().any(|members| members.len() == BATCH_SIZE));
    }
}
