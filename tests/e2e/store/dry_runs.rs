//! Explain and preview give exactly what a real enqueue and dequeue give, for random rules and messages.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use fastrand::Rng;
use message_transform::{
    Effect, Envelope, Error, Fate, ImportOptions, Key, MessageFilter, NewMessage, OutputMessage, Prediction, QueueName,
    Remedy, RuleDefinition, Stage, State,
};

use super::Fixture;

on_each_store!(explain_gives_what_a_real_run_gives, preview_gives_what_real_runs_give);

/// Class, Config and ports. The script comes last, so that it can be left out.
const DEEDS: [(&str, &str, &str); 17] = [
    ("std.Set", "{fields: {fee: 0.10, 'deep.er': [1e3]}}", ""),
    ("std.Set", "{fields: {fee: 0.100}, only_missing: true}", "{error: 'errors'}"),
    ("std.Remove", "{paths: ['card', 'lines[0]']}", ""),
    ("std.Rename", "{fields: {net: 'total'}}", ""),
    ("std.Mask", "{paths: ['card'], keep_last: 2}", ""),
    ("std.Round", "{paths: ['net', 'lines[*].net'], places: 1}", ""),
    ("std.Round", "{paths: ['net'], places: 3}", "{error: {queue: 'errors', inbound_interface: 'B'}}"),
    ("std.Split", "{path: 'lines'}", ""),
    ("std.Split", "{path: 'lines', carry: {card: 'card'}}", "{error: 'errors'}"),
    ("std.Join", "{path: 'lines'}", ""),
    ("std.Filter", "{keep: '.net != 7'}", ""),
    ("std.Route", "{routes: {copy: '.net != 1.25'}, copy: true}", "{copy: 'side'}"),
    ("std.Route", "{routes: {away: '.net == 7'}}", "{away: {queue: 'q', inbound_interface: 'A'}}"),
    ("std.Envelope", "{values: {inbound_interface: 'B', 'metadata.seen': 'yes'}}", ""),
    ("std.Fail", "{retry: true}", ""),
    ("missing.Class", "", ""),
    ("test.Script", "{prefix: 'do:'}", "{side: 'side'}"),
];

fn random_rule(random: &mut Rng, value_chain: i64, deeds: usize, place: i64) -> RuleDefinition {
    let (class, config, ports) = DEEDS[random.usize(..deeds)];
    let mut rule = RuleDefinition::new(class, if random.bool() { Stage::Enqueue } else { Stage::Dequeue });
    // Few values of Precedence, so that ties are common; the enterprise keeps the keys apart.
    (rule.value_chain, rule.precedence) = (value_chain, Some(place % 3).filter(|place| *place > 0));
    let narrow = [Key::InboundQueueEnterpriseName, Key::OutboundQueueEnterpriseName];
    rule.keys.set(narrow[0], ["", "Acme"][(place / 3 % 2) as usize]).unwrap();
    rule.keys.set(narrow[1], ["", "Us"][(place / 6 % 2) as usize]).unwrap();
    rule.keys.set(Key::InboundInterface, ["", "", "A", "B"][random.usize(..4)]).unwrap();
    rule.config(config).ports(ports)
}

fn random_message(random: &mut Rng, value_chain: i64) -> NewMessage {
    let net = |random: &mut Rng| ["1.25", "7", "\"n/a\"", "10.050", "99.99"][random.usize(..5)];
    let lines: Vec<String> = (0..random.usize(..4)).map(|_| format!(r#"{{"net": {}}}"#, net(random))).collect();
    let note = ["", "do:number", "do:port do:log", "do:number do:number"][random.usize(..4)];
    let payload =
        format!(r#"{{"net":{}, "card":"4111", "lines":[{}], "note":"x {note} y"}}"#, net(random), lines.join(", "));
    NewMessage::new(QueueName::new(value_chain, "q"), payload)
        .key(Key::InboundInterface, ["A", "B", ""][random.usize(..3)])
        .key(Key::InboundQueueEnterpriseName, ["Acme", "Acme", "acme"][random.usize(..3)])
        .key(Key::OutboundQueueEnterpriseName, "Us")
}

fn as_truth() -> ImportOptions {
    let mut import = ImportOptions::default();
    (import.unchecked, import.replace, import.prune) = (true, true, true);
    import
}

/// What came of a message, in a form that a prediction and a real run share.
#[derive(Debug, Default, PartialEq)]
struct Course {
    deliveries: Vec<(String, Envelope, String)>,
    stops: Vec<(Stage, Fate, String, String)>,
}

impl Course {
    fn deliver(&mut self, message: &OutputMessage) {
        let payload = String::from_utf8_lossy(message.payload()).into_owned();
        let mut envelope = Envelope::clone(&message.envelope);
        // Each run has a stream id of its own.
        envelope.source.iter_mut().for_each(|source| drop(source.metadata.remove("ParentStreamId")));
        self.deliveries.push((message.id.clone(), envelope, payload));
    }

    fn foretold(prediction: &Prediction) -> Self {
        let stops = prediction
            .stops
            .iter()
            .map(|stop| (stop.stage, stop.fate, stop.queue.name.clone(), stop.reason.clone()))
            .collect();
        let mut course = Self { stops, ..Self::default() };
        prediction.deliveries.iter().for_each(|message| course.deliver(message));
        course
    }

    /// Enqueues it, and dequeues all that comes of it, oldest first. Gives the submission's id too, if it has one.
    fn real(fixture: &Fixture, message: NewMessage) -> (Option<i64>, Self) {
        let (mut course, mut ready) = (Self::default(), MessageFilter::default());
        (ready.submission, ready.state) = match fixture.engine.enqueue(message) {
            Ok(enqueued) => (Some(enqueued.submission), Some(State::Ready)),
            Err(Error::Transform(failure)) => {
                let fate = if failure.is_retryable() { Fate::Retried } else { Fate::Failed };
                course.stops.push((Stage::Enqueue, fate, "q".to_owned(), failure.to_string()));
                return (failure.submission, course);
            }
            Err(other) => panic!("{other}"),
        };
        while let Some(next) = fixture.engine.messages(&ready).unwrap().first() {
            let batch = fixture.engine.dequeue_batch(&next.envelope, 1, Duration::ZERO).unwrap();
            assert!(!batch.is_empty());
            for setback in batch.setbacks {
                let fate = match setback.state {
                    State::Failed => Fate::Failed,
                    State::Held => Fate::Held,
                    _ => Fate::Retried,
                };
                course.stops.push((Stage::Dequeue, fate, next.envelope.queue.clone(), setback.reason));
            }
            batch.deliveries.iter().flat_map(|delivery| delivery.messages()).for_each(|it| course.deliver(it));
            fixture.engine.ack_batch(batch.deliveries).unwrap();
        }
        (ready.submission, course)
    }

    /// As a consumer would see it if the submission came again: with other ids, and no word of which rules ran.
    fn anonymous(&self) -> Vec<String> {
        let delivery = |(_, envelope, payload): &(String, Envelope, String)| {
            let Envelope { queue, keys, metadata, statuses, .. } = envelope;
            format!("{queue} {keys:?} {metadata:?} {statuses:?} {payload}")
        };
        let stop = |(stage, fate, queue, reason): &(Stage, Fate, String, String)| {
            format!("{stage} {fate} {queue} {}", reason.split_once(": ").map_or(&**reason, |(_, cause)| cause))
        };
        self.deliveries.iter().map(delivery).chain(self.stops.iter().map(stop)).collect()
    }
}

fn explain_gives_what_a_real_run_gives(fixture: &Fixture) {
    let (mut fates, mut numbered, mut ported) = (BTreeMap::<_, usize>::new(), 0, 0);
    for seed in 1..=40 {
        let random = &mut Rng::with_seed(seed as u64);
        let mut rules: Vec<_> = (0..7).map(|place| random_rule(random, seed, DEEDS.len(), place)).collect();
        let (class, config, ports) = DEEDS[DEEDS.len() - 1];
        rules.push(random_rule(random, seed, 1, 8).config(config).ports(ports));
        (rules[7].class, rules[7].keys) = (class.to_owned(), Default::default());
        rules[7].precedence = Some(5);
        fixture.engine.import_rules(&rules, as_truth()).unwrap();
        let required = if seed % 4 == 0 { vec!["std.Mask".to_owned()] } else { Vec::new() };
        fixture
            .engine
            .configure_queue(QueueName::new(seed, "side"), |queue| queue.required_classes = required.clone())
            .unwrap();
        for number in 0..5 {
            let message =
                random_message(random, seed).id(if random.bool() { format!("PO-{number}") } else { String::new() });
            let rows = || {
                ["submission", "message", "receipt", "counter_grant", "queue", "chain"]
                    .map(|table| fixture.rows_in(table))
            };
            let before = (seed <= 2).then(rows);
            let explanation = fixture.engine.explain(message.clone()).unwrap();
            assert!(before.is_none_or(|before| before == rows()));
            let (_, real) = Course::real(fixture, message);
            assert_eq!(Course::foretold(&explanation.prediction), real, "seed {seed}, message {number}");

            let ends = explanation
                .streams
                .iter()
                .filter(|stream| stream.stage == Stage::Dequeue && stream.reached && stream.stop.is_none());
            let traced = ends.flat_map(|stream| {
                stream.steps.last().map_or(std::slice::from_ref(&stream.input), |step| &step.outputs)
            });
            let onward = traced.filter(|it| real.deliveries.iter().any(|(id, ..)| *id == it.id) && it.port.is_none());
            for output in onward {
                assert!(
                    real.deliveries
                        .iter()
                        .any(|(id, _, payload)| (id, payload.as_bytes()) == (&output.id, output.payload()))
                );
            }
            real.stops.iter().for_each(|(stage, fate, ..)| *fates.entry((*stage, *fate)).or_default() += 1);
            numbered += real.deliveries.iter().filter(|(.., payload)| payload.contains('#')).count();
            ported += real.deliveries.iter().filter(|(_, envelope, _)| envelope.queue != "q").count();
        }
    }
    assert!(
        fates.len() == 5 && numbered > 10 && ported > 20,
        "too few to show anything: {fates:?}, {numbered}, {ported}"
    );
}

fn preview_gives_what_real_runs_give(fixture: &Fixture) {
    let mut effects = BTreeMap::<Effect, u64>::new();
    for seed in 1..=30 {
        // A second real run would draw other numbers, so the script is left out.
        let (random, deeds) = (&mut Rng::with_seed(seed as u64), DEEDS.len() - 1);
        let mut rules: Vec<_> = (0..5).map(|place| random_rule(random, seed, deeds, place)).collect();
        fixture.engine.import_rules(&rules, as_truth()).unwrap();
        let messages: Vec<_> = (0..6).map(|_| random_message(random, seed)).collect();
        let before: Vec<_> = messages.iter().map(|message| Course::real(fixture, message.clone())).collect();

        let place = random.usize(..5);
        rules[place] = random_rule(random, seed, deeds, place as i64);
        rules.extend(random.bool().then(|| random_rule(random, seed, deeds, 7)));
        let (mut filter, mut differences) = (MessageFilter::default(), BTreeMap::new());
        filter.value_chain = Some(seed);
        let report = |difference: message_transform::Difference| {
            differences.insert(difference.submission.id, difference);
            ControlFlow::Continue(())
        };
        let preview = fixture.engine.preview(&rules, as_truth(), &filter, report).unwrap();
        assert_eq!(preview.counts.values().sum::<u64>() as usize, before.iter().filter(|(id, _)| id.is_some()).count());
        preview.counts.iter().for_each(|(effect, count)| *effects.entry(*effect).or_default() += count);

        fixture.engine.recover(Remedy::Purge, &filter, |_| {}).unwrap();
        assert_eq!(fixture.engine.import_rules(&rules, as_truth()).unwrap().unchanged, preview.import.unchanged);
        for (message, (id, before)) in messages.into_iter().zip(before) {
            let (Some(id), (_, after)) = (id, Course::real(fixture, message)) else { continue };
            let real = [before.anonymous(), after.anonymous()];
            let foretold =
                differences.get(&id).map(|it| [&it.current, &it.proposed].map(|it| Course::foretold(it).anonymous()));
            assert_eq!(foretold, Some(real).filter(|[before, after]| before != after), "seed {seed}, submission {id}");
        }
    }
    assert!(effects.values().all(|count| *count > 0), "too few to show anything: {effects:?}");
}
