//! Writes metrics in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Display;

use message_transform::{ConnectorInfo, ConnectorState, ExpectationState, QueueInfo, QueueName};

use super::metrics::{BOUNDS, Counts, Histogram, Tables};

pub const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn write(
    stored: &[QueueInfo],
    expectations: &BTreeMap<(QueueName, ExpectationState), u64>,
    connectors: &[ConnectorInfo],
    Tables { queues, rules, requests }: &Tables,
) -> String {
    let mut page = Page::default();
    let stored: Vec<_> = stored.iter().map(|queue| (queue_labels(&queue.name), queue)).collect();
    page.family("msgt_messages", "gauge", "Stored messages, by state.");
    for (labels, queue) in &stored {
        queue.counts.iter().for_each(|(state, count)| page.sample("", &format!("{labels},state=\"{state}\""), count));
    }
    page.family("msgt_done_messages", "gauge", "Stored messages that are done, by outcome.");
    for (labels, queue) in &stored {
        page.outcomes(labels, &queue.outcomes.iter().map(|(outcome, count)| (outcome.name(), *count)).collect());
    }
    page.family("msgt_oldest_ready_seconds", "gauge", "How long the oldest ready message has waited.");
    for (labels, queue) in &stored {
        page.sample("", labels, queue.oldest_ready.unwrap_or_default().as_secs_f64());
    }
    page.family("msgt_queue_paused", "gauge", "1 while the queue is paused.");
    stored.iter().for_each(|(labels, queue)| page.sample("", labels, u8::from(queue.settings.paused)));
    page.family(
        "msgt_expectations",
        "gauge",
        "Expected answers that are open, overdue or rejected, and unmatched ones.",
    );
    for (labels, queue) in &stored {
        for state in crate::json::exchanges::UNSETTLED {
            let count = expectations.get(&(queue.name.clone(), state)).unwrap_or(&0);
            page.sample("", &format!("{labels},state=\"{state}\""), count);
        }
    }
    write_connectors(&mut page, connectors);

    let queues: Vec<_> = queues.iter().map(|(name, metrics)| (queue_labels(name), metrics)).collect();
    page.family("msgt_submissions_total", "counter", "Submissions to this process, by outcome.");
    queues.iter().for_each(|(labels, queue)| page.outcomes(labels, &queue.submissions));
    page.family("msgt_attempts_total", "counter", "Delivery attempts that ended in this process, by outcome.");
    queues.iter().for_each(|(labels, queue)| page.outcomes(labels, &queue.attempts));
    page.family("msgt_enqueue_seconds", "histogram", "Time of an enqueue, from its first rule to its commit.");
    queues.iter().for_each(|(labels, queue)| page.histogram(labels, &queue.enqueue_time));
    page.family("msgt_send_seconds", "histogram", "Time that a destination took over a message.");
    queues.iter().for_each(|(labels, queue)| page.histogram(labels, &queue.send_time));

    let rules = rules.iter().map(|((value_chain, id), rule)| {
        let (class, stage) = (quoted(&rule.class), rule.stage);
        (format!("value_chain=\"{value_chain}\",rule=\"{id}\",class={class},stage=\"{stage}\""), rule)
    });
    let rules: Vec<_> = rules.collect();
    page.family("msgt_rule_runs_total", "counter", "Streams that a rule passed or stopped, by outcome.");
    rules.iter().for_each(|(labels, rule)| page.outcomes(labels, &rule.outcomes));
    page.family("msgt_rule_seconds", "histogram", "Time that a rule's class took over a stream.");
    rules.iter().for_each(|(labels, rule)| page.histogram(labels, &rule.time));

    page.family("msgt_http_requests_total", "counter", "Requests that were answered, by operation and status.");
    for ((route, status), count) in requests {
        page.sample("", &format!("operation=\"{route}\",status=\"{status}\""), count);
    }
    page.text
}

/// Names may repeat, on one node and across nodes, so each sample is a count.
fn write_connectors(page: &mut Page, connectors: &[ConnectorInfo]) {
    let mut by_labels = BTreeMap::<String, Vec<&ConnectorInfo>>::new();
    for it in connectors {
        let queue = queue_labels(&QueueName::new(it.value_chain, &it.queue));
        let labels =
            format!("{queue},name={},kind={},direction=\"{}\"", quoted(&it.name), quoted(&it.kind), it.direction);
        by_labels.entry(labels).or_default().push(it);
    }
    page.family("msgt_connectors", "gauge", "Sources and destinations of all running nodes, by state.");
    for (labels, same) in &by_labels {
        for state in ConnectorState::ALL {
            page.sample(
                "",
                &format!("{labels},state=\"{state}\""),
                same.iter().filter(|it| it.state == *state).count(),
            );
        }
    }
    page.family("msgt_connector_errors", "gauge", "Those of them that are down or need attention.");
    by_labels
        .iter()
        .for_each(|(labels, same)| page.sample("", labels, same.iter().filter(|it| it.error.is_some()).count()));
}

fn queue_labels(queue: &QueueName) -> String {
    format!("value_chain=\"{}\",queue={}", queue.value_chain, quoted(&queue.name))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        self.text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
    }

    fn sample(&mut self, suffix: &str, labels: &str, value: impl Display) {
        self.text += &format!("{}{suffix}{{{labels}}} {value}\n", self.family);
    }

    fn outcomes(&mut self, labels: &str, counts: &Counts) {
        counts.iter().for_each(|(outcome, count)| self.sample("", &format!("{labels},outcome=\"{outcome}\""), count));
    }

    fn histogram(&mut self, labels: &str, Histogram { buckets, sum }: &Histogram) {
        if buckets.iter().all(|count| *count == 0) {
            return;
        }
        let mut count = 0;
        for (bound, own) in BOUNDS.iter().map(f64::to_string).chain(["+Inf".to_owned()]).zip(buckets) {
            count += own;
            self.sample("_bucket", &format!("{labels},le=\"{bound}\""), count);
        }
        self.sample("_sum", labels, sum.as_secs_f64());
        self.sample("_count", labels, count);
    }
}
