//! No standard class can use up the main process's memory.

use std::process::Command;
use std::time::Duration;

use message_transform::testing::Harness;
use message_transform::{Engine, FailureKind, Isolation, NewMessage, RuleDefinition, Stage};
use message_transform_tests::{Server, Site, msgt_file};

use super::{eventually, isolation, processes, states};

/// A JSON array of `count` copies of `element`.
fn array(element: &str, count: usize) -> String {
    format!("[{}]", vec![element; count].join(","))
}

fn harness(isolation: Isolation, chain: &[(&str, &str)]) -> Harness {
    let harness = Harness::new().link(message_transform_standard::library()).isolation(isolation);
    chain.iter().fold(harness, |harness, (class, config)| harness.rule(class, config))
}

fn gzip(text: &str) -> Vec<u8> {
    harness(isolation(), &[("std.Gzip", "{}")]).run(text).unwrap().outputs[0].payload().to_vec()
}

/// Gives every element of an array a text of 100 KB.
fn inflating_config() -> String {
    format!("{{fields: {{'[*].note': '{}'}}}}", "x".repeat(100_000))
}

#[test]
fn a_message_that_needs_more_than_a_worker_has_fails_for_good() {
    let (zeros, set) = (array("0", 2_000_000), ("std.Set", "{fields: {'[0]': 1}}"));
    let (inflating, packed) = (inflating_config(), gzip(&zeros));
    let carried = format!(r#"{{"note":"{}","lines":{}}}"#, "x".repeat(30_000), array("{}", 5000));
    let split = ("std.Split", "{path: 'lines', carry: {note: 'note'}}");
    let cases: [(&[_], Vec<u8>); 4] = [
        (&[set], zeros.into()),
        // The rest are small when they arrive.
        (&[("std.Gunzip", "{}"), set], packed),
        (&[("std.Set", &inflating)], array("{}", 5000).into()),
        (&[split, ("std.Join", "{}")], carried.into()),
    ];
    for (chain, payload) in cases {
        let harness = harness(isolation().max_memory(32 << 20).isolate_above(64 << 10), chain);
        let failure = harness.inspect(NewMessage::new("q", payload)).unwrap().failure.expect("it fails");
        assert_eq!(failure.kind, FailureKind::Permanent, "{failure}");
        assert!(failure.reason.contains("memory limit of 32 MiB"), "{failure}");
    }
}

#[test]
fn only_a_stream_that_is_or_becomes_large_needs_a_worker() {
    let chain = [("std.Gunzip", "{}"), ("std.Split", "{}")];
    let (small, large) = (gzip(&array("1", 100)), gzip(&array("1", 1000)));
    let without_workers = harness(Isolation::new().executable("/no/such/program").isolate_above(1000), &chain);
    assert_eq!(without_workers.run(small).unwrap().texts(), ["1"; 100]);
    assert_eq!(
        without_workers.inspect(NewMessage::new("q", large.clone())).unwrap().failure.unwrap().kind,
        FailureKind::Unavailable
    );

    // These classes have no deadline in the main process, and so have none in a worker.
    let with_workers = harness(isolation().timeout(Duration::from_nanos(1)).isolate_above(1000), &chain);
    assert_eq!(with_workers.run(large).unwrap().texts(), ["1"; 1000]);
}

#[test]
fn under_a_cap_of_2_gib_the_server_refuses_the_file_by_name_and_goes_on() {
    let site = Site::new(&[]);
    let source = "kind = 'folder'\nqueue = 'q'\ninput = 'in'\ndone = 'done'\nerror = 'error'";
    site.write("msgt.toml", format!("[[sources]]\n{source}\npoll = '20ms'\nsettle = '0s'"));
    site.run(&["rules", "add", "std.Set", "--on", "Enqueue", "--config", &inflating_config()], "");
    std::fs::create_dir(site.path("in")).unwrap();
    for start in ["first", "second"] {
        // It would grow to 3 GB.
        site.write(&format!("in/{start}-large.json"), array("{}", 30_000));
        site.write(&format!("in/{start}-small.json"), "[{}]");
        let mut capped = Command::new("sh");
        capped.args(["-c", "ulimit -v 2097152 && exec \"$0\" serve"]).arg(msgt_file());
        let server = Server::of(capped.current_dir(site.path("")).env_remove("MSGT_DB"));

        let reason = site.path(&format!("error/{start}-large.json.reason"));
        let reason =
            eventually("it is refused", || std::fs::read_to_string(&reason).ok().filter(|text| !text.is_empty()));
        assert!(["rule 1 (std.Set)", "--worker-memory"].iter().all(|part| reason.contains(part)), "{reason}");
        eventually("the small one is taken", || site.path(&format!("done/{start}-small.json")).exists().then_some(()));
        eventually("the log names it", || server.log().contains(&format!("{start}-large.json")).then_some(()));
        assert!(processes::is_running(server.id()));
    }
    assert_eq!(site.json(&["messages", "list", "--state", "ready"]).len(), 2);
}

#[test]
fn the_outputs_of_a_delivery_and_of_a_batch_are_bounded() {
    let site = Site::new(&[]);
    let builder = Engine::builder(site.path("msgt.db")).link(message_transform_standard::library());
    let engine = builder.isolation(isolation().max_memory(64 << 20).isolate_above(64 << 10)).open().unwrap();
    let split = RuleDefinition::new("std.Split", Stage::Dequeue).config("{path: 'lines', carry: {note: 'note'}}");
    engine.add_rule(split).unwrap();
    // Each line counts as 200 KB, against a limit of 32 MiB.
    for lines in [200, 100, 100, 1] {
        let order = format!(r#"{{"note":"{}","lines":{}}}"#, "x".repeat(100_000), array("{}", lines));
        engine.enqueue(NewMessage::new("q", order)).unwrap();
    }
    let claim = || engine.dequeue_batch("q", 10, Duration::ZERO).unwrap();
    let first = claim();
    assert!(first.setbacks[0].reason.contains("--worker-memory") && first.filtered.is_empty(), "{:?}", first.setbacks);
    assert_eq!(states(&engine), ["failed 1", "leased 1", "ready 0", "ready 0"]);
    assert_eq!(claim().deliveries.len(), 2);
}
