//! Streams in a real engine, with a real service database: what each ending leaves behind.

use std::time::Duration;

use message_transform::Stage::{Dequeue, Enqueue};
use message_transform::testing::Clock;
use message_transform::{Engine, Isolation, Level, MessageFilter, NewMessage, RuleDefinition, Stage, State};
use message_transform_tests::{msgt_file, plugins};
use tempfile::TempDir;

use crate::services::sqlite::File;

const TWO_BOOKINGS: &str = "book {id: 1}\nbook {id: 2}";

/// Delivers and acknowledges all that is due, and gives the payloads.
pub fn drain(engine: &Engine, queue: &str) -> Vec<String> {
    let mut payloads = Vec::new();
    while let Some(delivery) = engine.dequeue(queue).unwrap() {
        payloads.extend(delivery.messages().iter().map(|message| String::from_utf8_lossy(message.payload()).into()));
        delivery.ack().unwrap();
    }
    payloads
}

struct Fixture {
    engine: Engine,
    erp: File,
    clock: Clock,
}

impl Fixture {
    /// Adds rules that split, copy each record to the queue `side`, book it, and then do as `last` says.
    fn chain(&self, stage: Stage, last: &str) {
        let rules = [("Lines", ""), ("Hooks", "{copy_to: 'side'}"), ("Calls", ""), ("Hooks", last)];
        for ((class, config), precedence) in rules.into_iter().zip(1..) {
            let rule = RuleDefinition::new(format!("test.{class}"), stage).precedence(precedence).config(config);
            let rule = rule.ports("{side: 'side'}").matching(message_transform::Key::InboundQueueName, "q").unwrap();
            self.engine.add_rule(rule).unwrap();
        }
    }

    fn booked(&self) -> Vec<i32> {
        self.erp.numbers("SELECT id FROM booking")
    }

    fn states(&self) -> Vec<State> {
        self.engine.messages(&MessageFilter::default()).unwrap().iter().map(|message| message.state).collect()
    }
}

fn in_each_mode(test: impl Fn(Fixture)) {
    let libraries = plugins(&["conformance-transforms"]);
    for isolation in [None, Some(Isolation::new().executable(msgt_file()))] {
        println!("isolation: {isolation:?}");
        let (folder, erp) = (TempDir::new().unwrap(), File::new("CREATE TABLE booking (id)"));
        let clock = Clock::at(chrono::Utc::now());
        let builder = Engine::builder(folder.path().join("db")).plugins(libraries.path()).clock(clock.clone());
        let builder = builder.service(1, "erp", erp.service().function("book", "INSERT INTO booking VALUES (:id)"));
        let builder = isolation.into_iter().fold(builder.fast_commits(), |builder, it| builder.isolation(it));
        test(Fixture { engine: builder.open().unwrap(), erp, clock });
    }
}

#[test]
fn a_rolled_back_stream_leaves_no_row_and_no_message() {
    for hook in ["end", "commit"] {
        let failing = format!("{{fail_in: '{hook}', how: 'rollback'}}");
        in_each_mode(|fixture| {
            fixture.chain(Enqueue, &failing);
            assert!(!fixture.engine.enqueue(NewMessage::new("q", TWO_BOOKINGS)).unwrap_err().is_retryable());
            assert_eq!((fixture.booked(), fixture.states()), (vec![], vec![]));
        });
        in_each_mode(|fixture| {
            fixture.chain(Dequeue, &failing);
            fixture.engine.enqueue(NewMessage::new("q", TWO_BOOKINGS)).unwrap();
            assert!(fixture.engine.dequeue("q").unwrap().is_none());
            assert_eq!((fixture.booked(), fixture.states()), (vec![], vec![State::Failed]));
        });
    }
}

#[test]
fn a_stream_that_a_class_retries_doubles_nothing() {
    in_each_mode(|fixture| {
        fixture.chain(Dequeue, "{fail_in: 'prepare_commit', how: 'retry', until_attempt: 2}");
        fixture.engine.enqueue(NewMessage::new("q", TWO_BOOKINGS)).unwrap();
        for wait in [59, 1, 59, 1] {
            assert!(fixture.engine.dequeue("q").unwrap().is_none());
            assert_eq!((fixture.booked(), fixture.states()), (vec![], vec![State::Waiting]));
            fixture.clock.advance(Duration::from_secs(wait));
        }
        assert_eq!(drain(&fixture.engine, "q").len(), 2);
        assert_eq!(
            (drain(&fixture.engine, "side").join("\n"), fixture.booked()),
            (TWO_BOOKINGS.to_owned(), vec![1, 2])
        );
    });
}

#[test]
fn port_messages_are_published_once_however_often_the_consumer_is_given_the_stream() {
    in_each_mode(|Fixture { ref engine, ref clock, .. }| {
        let split = RuleDefinition::new("test.Hooks", Dequeue).config("{copy_to: 'side'}").ports("{side: 'side'}");
        engine.add_rule(split).unwrap();
        engine.enqueue(NewMessage::new("q", "a")).unwrap();
        let next = || {
            clock.advance(Duration::from_secs(3600));
            let delivery = engine.dequeue("q").unwrap().unwrap();
            assert_eq!(drain(engine, "side"), [""; 0]);
            delivery
        };
        next().retry("busy").unwrap();
        next().release().unwrap();
        let (expired, last) = (next(), next());
        assert!(expired.ack().is_err());
        last.ack().unwrap();
        // The rule matches the port's queue too, and would copy the copy if it ran again.
        assert_eq!(drain(engine, "side"), ["a"]);
    });
}

#[test]
fn statuses_reach_the_consumer_and_logs_the_audit_trail() {
    in_each_mode(|Fixture { engine, .. }| {
        engine.add_rule(RuleDefinition::new("test.Probe", Enqueue).config("{of: 'statuses'}")).unwrap();
        engine.add_rule(RuleDefinition::new("test.Probe", Dequeue).config("{of: 'log'}")).unwrap();
        engine.enqueue(NewMessage::new("q", "")).unwrap();
        let delivery = engine.dequeue("q").unwrap().unwrap();
        assert_eq!(delivery.messages()[0].envelope.statuses[0].children[0].text, "a strike");
        let id = delivery.id();
        delivery.ack().unwrap();
        let details = engine.message(id).unwrap();
        let log = details.submission.log.iter().chain(details.trail.iter().flat_map(|entry| &entry.log));
        let levels: Vec<_> = log.map(|line| line.level).collect();
        assert_eq!(levels, [Level::Warning, Level::Info, Level::Warning, Level::Error, Level::Fatal]);
    });
}

#[test]
fn a_retry_gets_the_same_ids_keys_and_numbers_and_another_message_does_not() {
    for probe in ["keys", "numbers"] {
        in_each_mode(|Fixture { engine, .. }| {
            engine.add_rule(RuleDefinition::new("test.Lines", Dequeue).precedence(1)).unwrap();
            engine.add_rule(RuleDefinition::new("test.Probe", Dequeue).config(format!("{{of: '{probe}'}}"))).unwrap();
            engine.enqueue_batch([(); 2].map(|()| NewMessage::new("q", "a\na")));
            let seen = |delivery: &message_transform::Delivery| -> Vec<_> {
                delivery.messages().iter().map(|message| (message.id.clone(), message.payload().to_vec())).collect()
            };
            let delivery = engine.dequeue("q").unwrap().unwrap();
            let first = seen(&delivery);
            delivery.release().unwrap();
            let [again, other] = [(); 2].map(|()| seen(&engine.dequeue("q").unwrap().unwrap()));
            assert_eq!(first, again);
            assert_eq!(std::collections::BTreeSet::from_iter(first.iter().chain(&other).map(|it| &it.1)).len(), 4);
        });
    }
}

#[test]
fn a_rule_is_refused_when_saved_for_an_unbound_port_or_a_path_that_its_type_lacks() {
    in_each_mode(|Fixture { engine, .. }| {
        engine.set_type(1, "Order", r#"{"properties": {"net": {}}}"#).unwrap();
        let save = |class, config| engine.add_rule(RuleDefinition::new(class, Enqueue).config(config));
        assert!(save("test.Hooks", "{copy_to: 'side'}").unwrap_err().to_string().contains("`side` is unbound"));
        assert!(save("test.Probe", "{of: 'read', check: 'nett'}").unwrap_err().to_string().contains("has no `nett`"));
        assert_eq!(engine.rules().unwrap(), []);
        save("test.Probe", "{of: 'read', check: 'net'}").unwrap();
    });
}
