//! Misbehaving libraries under the built program.

use std::fs;

use message_transform::NewMessage;

use super::processes::{self, Running};
use super::{CRASHES, at_gate, site_with, states};

#[test]
fn each_fault_fails_its_own_message_and_no_other() {
    let (site, engine) = site_with(&[("test.Misbehave", "{}")]);
    site.run(&["queues", "set", "q", "--max-attempts", "2", "--backoff", "0s"], "");
    let faults: Vec<_> = CRASHES.into_iter().chain([("panic", "asked to panic")]).collect();
    site.run(
        &["enqueue", "q", "--lines"],
        faults.iter().map(|(fault, _)| format!("{fault}\nprint\n")).collect::<String>(),
    );
    let ran = site.attempt(&["dequeue", "q", "--all", "--transform-timeout", "1s", "--worker-memory", "128MiB"], "");
    ran.refused(65, &["printed by test.Misbehave"]);
    assert_eq!(ran.out, "print\n".repeat(faults.len()));
    assert_eq!(states(&engine), ["failed 2", "done 1"].repeat(faults.len()));
    for (failed, (_, mention)) in site.json(&["messages", "list", "--state", "failed"]).iter().zip(faults) {
        let (error, message) = (failed["error"].as_str().unwrap(), format!("message {}", failed["id"]));
        assert!(["rule 1 (test.Misbehave)", &message, mention].iter().all(|part| error.contains(part)), "{error}");
    }
}

#[test]
fn a_crash_on_enqueue_is_worth_retrying_and_stores_nothing() {
    let (site, engine) = site_with(&[]);
    site.run(&["rules", "add", "test.Misbehave", "--on", "Enqueue"], "");
    site.attempt(&["enqueue", "q", "--id", "PO-7"], "segfault").refused(75, &["rule 1", "PO-7", "SIGSEGV"]);
    assert!(states(&engine).is_empty());
    site.run(&["enqueue", "q", "--id", "PO-7"], "well");
}

#[test]
fn the_owner_of_the_database_maps_no_library_and_its_worker_dies_with_it() {
    let (site, engine) = site_with(&[("test.Spawn", "{}"), ("test.Gate", "{path: GATE}")]);
    engine.enqueue(NewMessage::new("q", "")).unwrap();
    let owner = Running::start(&mut site.command(&["dequeue", "q"]));
    let worker = at_gate(&site.path("gate"));
    let maps_a_library = |id| fs::read_to_string(format!("/proc/{id}/maps")).unwrap().contains("msgt-library-");
    assert!(maps_a_library(worker) && !maps_a_library(owner.id()));
    let holds = |id, name: &str| {
        let mut files = fs::read_dir(format!("/proc/{id}/fd")).unwrap().flatten();
        files.any(|file| fs::read_link(file.path()).is_ok_and(|path| path.ends_with(name)))
    };
    assert!(holds(owner.id(), "msgt.db") && !holds(worker, "msgt.db"));
    let spawned = processes::children(worker)[0];
    drop(owner);
    [worker, spawned].into_iter().for_each(processes::await_end);
}

/// A service manager signals every process of the service.
#[test]
fn a_signal_to_all_its_processes_lets_the_stream_finish() {
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let (site, engine) = site_with(&[("test.Gate", "{path: GATE}")]);
        engine.enqueue(NewMessage::new("q", "in flight")).unwrap();
        let (mut owner, mut lines) = Running::with_lines(
            site.command(&["dequeue", "q", "--follow"]).stderr(std::fs::File::create(site.path("log")).unwrap()),
        );
        assert!([at_gate(&site.path("gate")), owner.id()].into_iter().all(|id| processes::signal(id, signal)));
        // A message whose stream ends before that is not yet in flight, and may be released.
        let log = || std::fs::read_to_string(site.path("log")).unwrap();
        super::eventually("it has seen the signal", || log().contains("stopping").then_some(()));
        site.write("gate", "");
        assert_eq!(lines.next().unwrap(), "in flight");
        assert!(owner.0.wait().unwrap().success());
        assert_eq!(states(&engine), ["done 1"]);
    }
}
