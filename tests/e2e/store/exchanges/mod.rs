//! Documents that belong together: references, marks, expectations, batches, dependencies and alerts.

mod alerts;
mod batches;
mod dependencies;
mod expectations;
mod marks;
mod model;
mod references;

use message_transform::{Key, MessageFilter, NewMessage, Remedy, RuleDefinition, Stage};
use serde_json::Value;

use super::{Fixture, seconds, texts};

impl Fixture {
    /// Adds a rule for one queue, behind those that there are.
    fn rule(&self, queue: &str, stage: Stage, class: &str, config: &str, ports: &str) -> i64 {
        let precedence = self.engine.rules().unwrap().len() as i64 + 1;
        let rule = RuleDefinition::new(class, stage).config(config).precedence(precedence);
        let rule = if ports.is_empty() { rule } else { rule.ports(ports) };
        self.engine.add_rule(rule.matching(Key::InboundQueueName, queue).unwrap()).unwrap().id
    }

    #[track_caller]
    fn put_in(&self, queue: &str, payload: &str) -> i64 {
        self.engine.enqueue(NewMessage::new(queue, payload)).unwrap().submission
    }

    #[track_caller]
    fn remedy(&self, remedy: Remedy, id: i64) -> u64 {
        self.engine.recover(remedy, &MessageFilter::of([id]), |_| {}).unwrap()
    }

    /// Takes the alerts that are due from the queue `alerts`.
    fn alerts(&self) -> Vec<Value> {
        self.engine.raise_alerts().unwrap();
        self.drain("alerts").iter().map(|alert| serde_json::from_str(alert).unwrap()).collect()
    }

    fn alert_kinds(&self) -> Vec<String> {
        self.alerts().iter().map(|alert| alert["alert"].as_str().unwrap().to_owned()).collect()
    }
}
