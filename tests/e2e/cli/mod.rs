//! The program, run as a user would.

mod apply;
mod deploy;
mod dequeue;
mod enqueue;
mod guide;
mod guides;
mod insight;
mod libraries;
mod operating;
mod recovery;

use std::time::{Duration, Instant};

use message_transform_tests::Site;

/// The words of a command line that needs no quotes.
pub fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

/// One member of each line of a listing, as text.
pub fn column(site: &Site, command: &str, member: &str) -> Vec<String> {
    let text = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    site.json(&words(command)).iter().map(|line| text(&line[member])).collect()
}

/// Each message's state and attempts, such as `ready 0`.
fn states(site: &Site) -> Vec<String> {
    let state = |line: &serde_json::Value| format!("{} {}", line["state"].as_str().unwrap(), line["attempts"]);
    site.json(&["messages", "list"]).iter().map(state).collect()
}

pub fn add_rule(site: &Site, flags: &str, config: &str) {
    site.run(&[&["rules", "add"], &words(flags)[..], &["--config", config]].concat(), "");
}

#[track_caller]
pub fn eventually(what: &str, is_so: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_so() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
