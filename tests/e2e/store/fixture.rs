//! A database, an engine on it and a clock.

use std::path::PathBuf;
use std::time::Duration;

use message_transform::testing::Clock;
use message_transform::{
    Delivery, Engine, EngineBuilder, Event, MessageFilter, NewMessage, QueueSettings, RuleDefinition, Stage, State,
};
use message_transform_tests::PostgresDatabase;
use tempfile::TempDir;

enum Database {
    Sqlite(TempDir),
    Postgresql(PostgresDatabase),
}

pub struct Fixture {
    pub engine: Engine,
    pub clock: Clock,
    database: Database,
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn texts(delivery: &Delivery) -> Vec<String> {
    delivery.messages().iter().map(|message| String::from_utf8_lossy(message.payload()).into_owned()).collect()
}

impl Database {
    fn builder(&self) -> EngineBuilder {
        let location = match self {
            Database::Sqlite(folder) => folder.path().join("msgt.db"),
            Database::Postgresql(database) => PathBuf::from(database.url()),
        };
        Engine::builder(location).link(super::script::library())
    }
}

impl Fixture {
    pub fn on_sqlite() -> Self {
        Self::new(Database::Sqlite(TempDir::new().unwrap()))
    }

    pub fn on_postgresql() -> Self {
        Self::new(Database::Postgresql(PostgresDatabase::create()))
    }

    fn new(database: Database) -> Self {
        let clock = Clock::at("2025-01-01T00:00:00Z".parse().unwrap());
        let engine = database.builder().link(message_transform_standard::library()).clock(clock.clone()).fast_commits();
        Self { engine: engine.open().unwrap(), clock, database }
    }

    /// Whatever a test did, the database must be whole afterwards.
    pub fn run(self, test: fn(&Fixture)) {
        test(&self);
        assert_eq!(self.engine.check_integrity().unwrap(), [""; 0]);
    }

    /// Another node on the same database: on the real clock, and without the standard classes.
    pub fn other_node(&self) -> EngineBuilder {
        self.database.builder()
    }

    /// Runs statements as a user's own client would.
    pub fn sql(&self, statements: &str) -> Result<(), String> {
        match &self.database {
            Database::Sqlite(folder) => rusqlite::Connection::open(folder.path().join("msgt.db"))
                .and_then(|connection| connection.execute_batch(statements))
                .map_err(|error| error.to_string()),
            Database::Postgresql(database) => {
                database.client().batch_execute(statements).map_err(|error| format!("{error:?}"))
            }
        }
    }

    pub fn rows_in(&self, table: &str) -> i64 {
        let select = format!("SELECT count(*) FROM {table}");
        match &self.database {
            Database::Sqlite(folder) => rusqlite::Connection::open(folder.path().join("msgt.db"))
                .and_then(|connection| connection.query_row(&select, [], |row| row.get(0)))
                .unwrap(),
            Database::Postgresql(database) => database.sql(&select)[0].parse().unwrap(),
        }
    }

    /// Has `in:` words obeyed on Enqueue and `out:` words on Dequeue. The port leads to the queue `side`.
    pub fn obey_scripts(&self) {
        for (stage, prefix) in [(Stage::Enqueue, "in:"), (Stage::Dequeue, "out:")] {
            let rule = RuleDefinition::new("test.Script", stage).config(format!("{{prefix: '{prefix}'}}"));
            self.engine.add_rule(rule.precedence(0).ports("{side: 'side'}")).unwrap();
        }
    }

    /// Changes the settings of the queue `q`.
    pub fn set(&self, change: impl Fn(&mut QueueSettings)) {
        self.engine.configure_queue("q", change).unwrap();
    }

    /// Enqueues to `q`, and gives the submission's id.
    #[track_caller]
    pub fn put(&self, payload: &str) -> i64 {
        self.engine.enqueue(NewMessage::new("q", payload)).unwrap().submission
    }

    /// Enqueues to `q` what a rule fails for good, and gives its id in the journal.
    #[track_caller]
    pub fn refused(&self, payload: &str) -> i64 {
        match self.engine.enqueue(NewMessage::new("q", payload)) {
            Err(message_transform::Error::Transform(failure)) => failure.submission.expect("it is journalled"),
            other => panic!("no rule failed it: {other:?}"),
        }
    }

    #[track_caller]
    pub fn take(&self) -> Delivery {
        self.engine.dequeue("q").unwrap().expect("a message is due")
    }

    /// Acknowledges all that is due, and gives the payloads.
    #[track_caller]
    pub fn drain(&self, queue: &str) -> Vec<String> {
        let mut payloads = Vec::new();
        loop {
            let batch = self.engine.dequeue_batch(queue, 1000, Duration::ZERO).unwrap();
            if batch.is_empty() {
                return payloads;
            }
            payloads.extend(batch.deliveries.iter().flat_map(texts));
            self.engine.ack_batch(batch.deliveries).unwrap();
        }
    }

    /// The state and attempts of every message, by id.
    pub fn states(&self) -> Vec<(State, u32)> {
        self.engine
            .messages(&MessageFilter::default())
            .unwrap()
            .iter()
            .map(|each| (each.state, each.attempts))
            .collect()
    }

    pub fn events(&self, message: i64) -> Vec<Event> {
        self.engine.message(message).unwrap().trail.iter().map(|entry| entry.event).collect()
    }
}
