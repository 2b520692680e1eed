//! A queue's settings, as flags of `queues set` and as keys of `[[queues]]`.

use std::error::Error;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use message_transform::QueueSettings;

use super::values::{duration, duration_text};

#[derive(Args)]
pub struct QueueSettingsArgs {
    /// How often a message is tried before it fails [at first: 5]
    #[arg(long, value_name = "N")]
    max_attempts: Option<u32>,
    /// The first wait after a failed attempt. It doubles each time [at first: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    backoff: Option<Duration>,
    /// The longest wait between attempts. 0 lifts it [at first: none, and the wait stops doubling at 256 times the first]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    max_backoff: Option<Duration>,
    /// How long a silent consumer keeps a message [at first: 60s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    lease: Option<Duration>,
    /// How long done messages and the journal are kept [at first: 7d]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    retention: Option<Duration>,
    /// How long a repeat of a sender's id is refused [at first: 7d]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    duplicate_window: Option<Duration>,
    /// Keep the bytes that went out. `--keep-delivered=false` stops that
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(hide_possible_values = true)]
    keep_delivered: Option<bool>,
    /// Hold a message whose Dequeue chain has none of these classes. `--require-class ''` lifts that
    #[arg(long, value_name = "CLASS", num_args = 1..)]
    pub require_class: Option<Vec<String>>,
    /// Deliver nothing while one of these queues has an older message that is unfinished. '' lifts that
    #[arg(long, value_name = "QUEUE", num_args = 1..)]
    pub depends_on: Option<Vec<String>>,
    /// Deliver messages together, once there are this many. 0 lifts that
    #[arg(long, value_name = "N", help_heading = BATCHES)]
    batch_size: Option<u32>,
    /// Deliver messages together, once the first is this old. 0 lifts that
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = BATCHES)]
    batch_wait: Option<Duration>,
    /// Deliver messages together at these times, such as '0 17 * * mon-fri'. '' lifts that
    #[arg(long, value_name = "CRON", help_heading = BATCHES)]
    batch_at: Option<String>,
    /// The time zone of --batch-at, such as Europe/Berlin [at first: UTC]
    #[arg(long, value_name = "ZONE", help_heading = BATCHES)]
    batch_zone: Option<String>,
    /// Make a batch for each sender, order_key, type_name, file_name, routing key, metadata.NAME or references.NAME
    #[arg(long, value_name = "FIELD", num_args = 1.., help_heading = BATCHES)]
    batch_by: Option<Vec<String>>,
    /// The queue that gets the alerts about this one. '' lifts that
    #[arg(long, value_name = "QUEUE", help_heading = ALERTS)]
    alerts: Option<String>,
    /// How long it may be stuck, or a connector down, before that is an alert [at first: 5m]
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = ALERTS)]
    alert_after: Option<Duration>,
    /// Raise an alert if nothing arrives for this long. 0 lifts that
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = ALERTS)]
    expect_every: Option<Duration>,
}

const BATCHES: &str = "Batches";
const ALERTS: &str = "Alerts";

impl QueueSettingsArgs {
    /// Reads one setting as the flag of that name would, so that commands, files and routes cannot drift apart.
    pub fn of_one(key: &str, values: &[String]) -> Result<Self, String> {
        let flags = values.iter().map(|value| format!("--{}={value}", key.replace('_', "-")));
        let parsed = command().try_get_matches_from(flags).and_then(|matches| Self::from_arg_matches(&matches));
        parsed.map_err(|error| {
            error.source().map_or_else(|| "see `msgt queues set --help`".to_owned(), ToString::to_string)
        })
    }

    /// The names of the settings.
    pub fn keys() -> Vec<String> {
        command().get_arguments().map(|flag| flag.get_id().to_string()).collect()
    }

    pub fn change(&self, settings: &mut QueueSettings) {
        settings.max_attempts = self.max_attempts.unwrap_or(settings.max_attempts);
        settings.backoff = self.backoff.unwrap_or(settings.backoff);
        settings.max_backoff = self.max_backoff.or(settings.max_backoff).filter(|longest| !longest.is_zero());
        settings.lease = self.lease.unwrap_or(settings.lease);
        settings.retention = self.retention.unwrap_or(settings.retention);
        settings.duplicate_window = self.duplicate_window.unwrap_or(settings.duplicate_window);
        settings.keep_delivered = self.keep_delivered.unwrap_or(settings.keep_delivered);
        let had_batches = makes_batches(settings);
        settings.batch_size = self.batch_size.or(settings.batch_size).filter(|size| *size > 0);
        settings.batch_wait = self.batch_wait.or(settings.batch_wait).filter(|wait| !wait.is_zero());
        // What only serves a setting that is lifted goes with it.
        if self.batch_at.as_deref() == Some("") {
            (settings.batch_at, settings.batch_zone) = (None, None);
        }
        if had_batches && !makes_batches(settings) && self.batch_at.as_deref().is_none_or(str::is_empty) {
            settings.batch_by.clear();
        }
        settings.alert_after = self.alert_after.unwrap_or(settings.alert_after);
        settings.expect_every = self.expect_every.or(settings.expect_every).filter(|every| !every.is_zero());
        for (setting, given) in [
            (&mut settings.batch_at, &self.batch_at),
            (&mut settings.batch_zone, &self.batch_zone),
            (&mut settings.alerts, &self.alerts),
        ] {
            *setting = given.clone().or(setting.take()).filter(|text| !text.is_empty());
        }
        for (setting, given) in [
            (&mut settings.required_classes, &self.require_class),
            (&mut settings.depends_on, &self.depends_on),
            (&mut settings.batch_by, &self.batch_by),
        ] {
            if let Some(names) = given {
                *setting = names.iter().filter(|name| !name.is_empty()).cloned().collect();
            }
        }
    }
}

fn makes_batches(settings: &QueueSettings) -> bool {
    settings.batch_size.is_some() || settings.batch_wait.is_some() || settings.batch_at.is_some()
}

fn command() -> Command {
    QueueSettingsArgs::augment_args(Command::new("").no_binary_name(true))
}

/// Each setting's key with its value, which is empty for none.
pub fn fields(settings: &QueueSettings) -> [(&'static str, String); 17] {
    [
        ("max_attempts", settings.max_attempts.to_string()),
        ("backoff", duration_text(settings.backoff)),
        ("max_backoff", settings.max_backoff.map(duration_text).unwrap_or_default()),
        ("lease", duration_text(settings.lease)),
        ("retention", duration_text(settings.retention)),
        ("duplicate_window", duration_text(settings.duplicate_window)),
        ("keep_delivered", settings.keep_delivered.to_string()),
        ("require_class", settings.required_classes.join(", ")),
        ("depends_on", settings.depends_on.join(", ")),
        ("batch_size", settings.batch_size.map(|size| size.to_string()).unwrap_or_default()),
        ("batch_wait", settings.batch_wait.map(duration_text).unwrap_or_default()),
        ("batch_at", settings.batch_at.clone().unwrap_or_default()),
        ("batch_zone", settings.batch_zone.clone().unwrap_or_default()),
        ("batch_by", settings.batch_by.join(", ")),
        ("alerts", settings.alerts.clone().unwrap_or_default()),
        ("alert_after", duration_text(settings.alert_after)),
        ("expect_every", settings.expect_every.map(duration_text).unwrap_or_default()),
    ]
}
