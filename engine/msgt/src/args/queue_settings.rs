//! A queue's settings, as flags of `queues set` and as keys of `[[queues]]`.

use std::time::Duration;

use clap::Args;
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
}

impl QueueSettingsArgs {
    pub fn change(&self, settings: &mut QueueSettings) {
        settings.max_attempts = self.max_attempts.unwrap_or(settings.max_attempts);
        settings.backoff = self.backoff.unwrap_or(settings.backoff);
        settings.max_backoff = self.max_backoff.or(settings.max_backoff).filter(|longest| !longest.is_zero());
        settings.lease = self.lease.unwrap_or(settings.lease);
        settings.retention = self.retention.unwrap_or(settings.retention);
        settings.duplicate_window = self.duplicate_window.unwrap_or(settings.duplicate_window);
        settings.keep_delivered = self.keep_delivered.unwrap_or(settings.keep_delivered);
        if let Some(classes) = &self.require_class {
            settings.required_classes = classes.iter().filter(|class| !class.is_empty()).cloned().collect();
        }
    }
}

/// Each setting's key with its value, which is empty for none.
pub fn fields(settings: &QueueSettings) -> [(&'static str, String); 8] {
    [
        ("max_attempts", settings.max_attempts.to_string()),
        ("backoff", duration_text(settings.backoff)),
        ("max_backoff", settings.max_backoff.map(duration_text).unwrap_or_default()),
        ("lease", duration_text(settings.lease)),
        ("retention", duration_text(settings.retention)),
        ("duplicate_window", duration_text(settings.duplicate_window)),
        ("keep_delivered", settings.keep_delivered.to_string()),
        ("require_class", settings.required_classes.join(", ")),
    ]
}
