//! The console, in a real browser. A test is a list of cases, which share a browser and have a database each.

mod browser;
mod daily_work;
mod desk;
mod drafts;
mod exchanges;
mod files;
mod harm;
mod navigation;
mod reach;
mod truth;

use super::serving;

#[test]
fn the_console_is_served_under_a_strict_policy() {
    let (_site, _server, client) = serving(&[], "");
    for (path, media_type) in [("/", "text/html"), ("/console/pages/rules.js", "text/javascript")] {
        let answer = client.send(&format!("GET {path}"), "");
        let policy = answer.header("content-security-policy");
        assert!(answer.header("content-type").starts_with(media_type));
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    }
    client.send("GET /console/missing.js", "").refused(404, "no such file");
}
