//! `msgt doctor`.

use std::time::Duration;

use anstyle::AnsiColor;
use anyhow::Result;
use clap::Args;
use message_transform::{ConnectorInfo, ConnectorState, Engine, MessageFilter, QueueInfo, State};

use crate::args::envelope::queue_text;
use crate::args::globals::Globals;
use crate::args::values;
use crate::deployment;
use crate::print::output::{self, JsonFlag, count, printable};
use crate::print::report::{self, Exit};

/// Check the database, libraries, rules, services, connectors, queues, deployment and time zones. Exits 1 if anything needs attention
#[derive(Args)]
pub struct Doctor {
    /// A queue counts as stuck when a message has been ready, or its lease expired, for this long
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = values::duration)]
    stuck_after: Duration,
    #[command(flatten)]
    form: JsonFlag,
}

impl Doctor {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let engine = globals.builder()?.must_exist().open()?;
        let progress = report::progress(None).with_message("checking");
        let libraries = engine.libraries().into_iter().filter_map(|it| Some(format!("{}: {}", it.name, it.problem?)));
        let rules = engine.unrunnable_rules().map(|rules| {
            rules.iter().map(|(rule, why)| format!("rule {} ({}): {why}", rule.id, rule.definition.class)).collect()
        });
        let services = globals
            .settings()?
            .services
            .into_iter()
            .filter_map(|declared| Some(format!("service {}: {}", declared.name, declared.service.check().err()?)));
        let queues = engine.queues().and_then(|queues| {
            let troubles = |queue| Ok(self.troubles(queue, abandoned_for(&engine, queue)?));
            Ok(queues.iter().map(troubles).collect::<message_transform::Result<Vec<_>>>()?.concat())
        });
        let expiring = globals.settings()?.certificate_warnings(globals.max_payload());
        let expiring = expiring.unwrap_or_else(|error| vec![format!("AS2 cannot be checked: {}", error.root_cause())]);
        let connectors =
            engine.connectors().map(|all| all.iter().filter_map(connector_trouble).chain(expiring).collect());
        let unwritable = engine.check_writable().err().map(|error| format!("it takes no writes: {error}"));
        let database = engine.check_integrity().map(|damage| damage.into_iter().chain(unwritable).collect());
        // In a damaged database a check may itself fail, and the others are still worth having.
        let checks: [(&str, Vec<String>); 6] = [
            ("database", database),
            ("libraries", Ok(libraries.collect())),
            ("rules", rules),
            ("services", Ok(services.collect())),
            ("connectors", connectors),
            ("queues", queues),
        ]
        .map(|(name, found)| (name, found.unwrap_or_else(|error| vec![format!("cannot be checked: {error}")])));
        let settings = globals.settings()?;
        let drift = deployment::is_described(&settings).then(|| {
            let drift = super::deploy::drift(&engine, &settings, globals.max_payload());
            ("deployment", drift.unwrap_or_else(|error| vec![format!("cannot be checked: {error:#}")]))
        });
        let checks: Vec<_> = checks.into_iter().chain(drift).collect();
        drop(progress);
        checks.iter().try_for_each(|(name, problems)| self.print(name, problems, None))?;
        let zones = message_transform_standard::zone_rules();
        self.print("time zones", zones.warning.as_slice(), Some(zones.to_string()))?;
        Ok(if checks.iter().all(|(_, problems)| problems.is_empty()) && zones.warning.is_none() {
            Exit::Done
        } else {
            Exit::Error
        })
    }

    fn troubles(&self, queue: &QueueInfo, abandoned: Option<Duration>) -> Vec<String> {
        let in_state = |state: State| {
            let messages = count(queue.counts.get(&state).copied().filter(|count| *count > 0)? as usize, "message");
            Some(format!("{messages} {state}; see `msgt messages list --state {state}`"))
        };
        let stuck = |what: &str, age: Option<Duration>| {
            let age = Duration::from_secs(age.filter(|age| *age > self.stuck_after)?.as_secs());
            let cause = if queue.settings.paused { "the queue is paused" } else { "is a consumer running?" };
            Some(format!("{what} for {}; {cause}", values::duration_text(age)))
        };
        let (ready, expired) =
            (stuck("a message has been ready", queue.oldest_ready), stuck("a lease has been expired", abandoned));
        let mut troubles: Vec<String> =
            [in_state(State::Failed), in_state(State::Held), ready, expired].into_iter().flatten().collect();
        if !troubles.is_empty() && queue.blocked > 0 {
            troubles.push(format!(
                "{} behind an older one with the same order key",
                count(queue.blocked as usize, "message")
            ));
        }
        troubles.into_iter().map(|trouble| format!("{}: {trouble}", queue_text(&queue.name))).collect()
    }

    fn print(&self, name: &str, problems: &[String], detail: Option<String>) -> Result<()> {
        if self.form.json {
            return output::json_lines([
                serde_json::json!({"check": name, "ok": problems.is_empty(), "problems": problems, "detail": detail}),
            ]);
        }
        let (style, verdict) = match problems.len() {
            0 => (AnsiColor::Green.on_default(), "ok".to_owned()),
            found => (AnsiColor::Red.on_default().bold(), count(found, "problem")),
        };
        let detail = output::or_blank(detail.map(|detail| format!(" ({})", printable(&detail))));
        output::line(format_args!("{name:10} {style}{verdict}{style:#}{detail}"))?;
        problems.iter().try_for_each(|problem| output::line(format_args!("  {}", printable(problem))))
    }
}

fn connector_trouble(
    ConnectorInfo { name, direction, state, since, error, host, .. }: &ConnectorInfo,
) -> Option<String> {
    let down = (*state == ConnectorState::Down).then(|| format!(" is down since {}", output::time(*since)));
    Some(format!("the {direction} {name} on {host}{}: {}", output::or_blank(down), error.as_ref()?))
}

/// How long ago the first of its leases expired. Until the next claim, a dead consumer's message still counts as leased.
fn abandoned_for(engine: &Engine, queue: &QueueInfo) -> message_transform::Result<Option<Duration>> {
    if queue.counts.get(&State::Leased).is_none_or(|count| *count == 0) {
        return Ok(None);
    }
    let mut filter = MessageFilter::default();
    (filter.value_chain, filter.queue) = (Some(queue.name.value_chain), Some(queue.name.name.clone()));
    filter.state = Some(State::Leased);
    let first_end = engine.messages(&filter)?.iter().filter_map(|message| message.due_at).min();
    Ok(first_end.and_then(|end| (chrono::Utc::now() - end).to_std().ok()))
}
