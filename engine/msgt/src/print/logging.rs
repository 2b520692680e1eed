//! Prints what the engine and classes log, in the form of the program's own remarks.

use std::fmt::{Debug, Write};

use anstyle::AnsiColor;
use serde_json::{Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::print::report;

struct Printer;

impl<S: Subscriber> Layer<S> for Printer {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let (label, colour) = match *event.metadata().level() {
            Level::ERROR => ("error", AnsiColor::Red),
            Level::WARN => ("warning", AnsiColor::Yellow),
            Level::INFO => ("info", AnsiColor::Cyan),
            _ => ("debug", AnsiColor::BrightBlack),
        };
        if report::is_json() {
            let mut members = Members(json!({}));
            event.record(&mut members);
            return report::say_json(label, members.0);
        }
        let (mut text, mut details) = (String::new(), Vec::new());
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => _ = write!(text, "{value:?}"),
            name => details.push(format!("{name} {value:?}")),
        });
        if !details.is_empty() {
            text += &format!(" ({})", details.join(", "));
        }
        report::say(label, colour, &text, None);
    }
}

/// An event's fields as a JSON object.
struct Members(Value);

impl Visit for Members {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0[field.name()] = value.into();
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0[field.name()] = value.into();
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0[field.name()] = value.into();
    }
}

pub fn start(verbose: u8, quiet: bool) {
    let level = match verbose {
        _ if quiet => LevelFilter::ERROR,
        0 => LevelFilter::WARN,
        1 => LevelFilter::INFO,
        _ => LevelFilter::DEBUG,
    };
    if quiet {
        report::be_quiet();
    }
    let ours = Targets::new().with_target("message_transform", level).with_target("msgt", level);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Printer).with(ours))
        .expect("logging starts once");
}
