//! Kafka brokers, and another client of them: `tests/servers/kafka.py`.

use serde_json::{Value, json};

use crate::{Daemon, Site};

/// A cluster with a new topic.
pub struct Kafka {
    daemon: Daemon,
    /// As the settings give them.
    pub brokers: String,
    /// It is also the name of the group.
    pub topic: String,
}

impl Kafka {
    /// On the brokers that `MSGT_TEST_KAFKA` names, or else on a mock cluster.
    pub fn start(site: &Site, partitions: usize) -> Self {
        Self::on(site, std::env::var("MSGT_TEST_KAFKA").ok().as_deref(), partitions)
    }

    /// For a test that causes faults.
    pub fn start_mock(site: &Site, partitions: usize) -> Self {
        Self::on(site, None, partitions)
    }

    fn on(site: &Site, brokers: Option<&str>, partitions: usize) -> Self {
        assert!(crate::built::is_full_build(), "set MSGT_TEST_FULL=1, so that msgt is built with Kafka");
        let daemon = Daemon::python(site, "kafka.py", brokers.as_slice());
        let mut kafka = Self { daemon, brokers: String::new(), topic: format!("msgt-test-{:08x}", fastrand::u32(..)) };
        kafka.brokers = kafka.call("create", json!({"partitions": partitions})).as_str().expect("a text").to_owned();
        kafka
    }

    /// Calls a function of the script, on this topic unless the arguments name another.
    #[track_caller]
    pub fn call(&self, function: &str, mut arguments: Value) -> Value {
        arguments["topic"] = arguments.get("topic").cloned().unwrap_or_else(|| json!(self.topic));
        self.daemon.post(function, &[], &arguments)
    }

    /// Calls a function of librdkafka's mock cluster.
    pub fn mock(&self, name: &str, arguments: Value) {
        self.daemon.post("mock", &[], &json!({"name": name, "arguments": arguments}));
    }

    /// Takes all three brokers down, or brings them back.
    pub fn set_down(&self, is_down: bool) {
        (1..=3)
            .for_each(|broker| self.mock(if is_down { "broker_set_down" } else { "broker_set_up" }, json!([broker])));
    }

    /// Produces these values, to each partition in turn.
    pub fn produce(&self, values: &[String]) {
        self.call(
            "produce",
            json!({"records": values.iter().map(|value| json!({"value": value})).collect::<Vec<_>>()}),
        );
    }

    /// The group's committed offsets, added up.
    pub fn committed(&self) -> usize {
        let offsets = self.call("committed", json!({"group": self.topic}));
        offsets.as_array().expect("a list").iter().filter_map(Value::as_u64).sum::<u64>() as usize
    }

    /// The values of all records.
    pub fn values(&self) -> Vec<String> {
        let records = self.call("consume", json!({}));
        records.as_array().expect("a list").iter().map(|it| it["value"].as_str().expect("a value").to_owned()).collect()
    }

    /// The table of a source for the queue `q`. Brokers allow no shorter session by default.
    pub fn source(&self, more: &str) -> String {
        let Self { brokers, topic, .. } = self;
        let options = format!("brokers = '{brokers}'\ntopics = '{topic}'\ngroup = '{topic}'\nsession_timeout = '6s'");
        format!("[[sources]]\nkind = 'kafka'\nqueue = 'q'\n{options}\n{more}\n")
    }

    /// The table of a destination of the queue `q`.
    pub fn destination(&self, topic: &str, more: &str) -> String {
        format!(
            "[[destinations]]\nkind = 'kafka'\nqueue = 'q'\nbrokers = '{}'\ntopic = '{topic}'\n{more}\n",
            self.brokers
        )
    }
}
