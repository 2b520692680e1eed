//! A full disk and a read-only file give a clear error and lose nothing, and work resumes when they are mended.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use message_transform::{Engine, NewMessage};
use message_transform_tests::{Server, Site};

use super::processes::Running;
use super::{eventually, site_with, states};

/// Gives an empty file system of 16 MiB. For that it runs the test again in a namespace, and gives none in the first run.
fn small_disk() -> Option<PathBuf> {
    const VARIABLE: &str = "MSGT_TEST_SMALL_DISK";
    if let Some(folder) = std::env::var_os(VARIABLE) {
        return Some(folder.into());
    }
    let (folder, test) = (tempfile::tempdir().unwrap(), std::thread::current().name().unwrap().to_owned());
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c"]);
    command.arg(format!(r#"mount -t tmpfs -o size=16m tmpfs "${VARIABLE}" && exec "$0" --ignored --exact "$1""#));
    let output = command.arg(std::env::current_exe().unwrap()).arg(test).env(VARIABLE, folder.path()).output().unwrap();
    let said = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).concat();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
    None
}

/// Takes all but `spare` bytes of the disk, until the file that it gives is dropped.
fn fill(disk: &Path, spare: u64) -> File {
    let mut ballast = tempfile::tempfile_in(disk).unwrap();
    std::io::copy(&mut std::io::repeat(0), &mut ballast).unwrap_err();
    ballast.set_len(ballast.metadata().unwrap().len() - spare).unwrap();
    ballast
}

#[test]
#[ignore = "needs `unshare` and user namespaces"]
fn an_engine_outlasts_a_full_disk() {
    let Some(disk) = small_disk() else { return };
    let engine = Engine::builder(disk.join("msgt.db")).open().unwrap();
    let (mut sent, mut accepted, mut received) = (0, Vec::new(), Vec::new());
    // With different amounts to spare, the disk runs out at different writes.
    for spare in (0..12).map(|step| step * 50_000) {
        let ballast = fill(&disk, spare);
        let error = loop {
            sent += 1;
            let payload = format!("{sent:3000}");
            match engine.enqueue(NewMessage::new("q", payload.as_str()).id(sent.to_string())) {
                Ok(_) => accepted.push(payload.into_bytes()),
                Err(error) => break error,
            }
        };
        assert!(error.is_retryable() && error.to_string().contains("full"), "{error}");
        // The refused one left no receipt, so its id is sent again.
        sent -= 1;
        drop(ballast);
        let batch = engine.dequeue_batch("q", 10_000, Duration::ZERO).unwrap();
        received.extend(batch.deliveries.iter().map(|delivery| delivery.messages()[0].payload().to_vec()));
        engine.ack_batch(batch.deliveries).unwrap();
    }
    assert!(accepted.len() > 12 && received == accepted);
    assert_eq!(engine.check_integrity().unwrap(), [""; 0]);
}

#[test]
#[ignore = "needs `unshare` and user namespaces"]
fn commands_on_a_full_disk_are_worth_retrying() {
    let Some(disk) = small_disk() else { return };
    let (site, database) = (Site::new(&[]), disk.join("msgt.db"));
    let attempt = |arguments: &[&str], input: &str| {
        site.attempt(&[arguments, &["--db", database.to_str().unwrap()]].concat(), input)
    };
    let ballast = fill(&disk, 0);
    attempt(&["enqueue", "q"], "refused").refused(75, &["msgt.db", "full"]);
    drop(ballast);
    attempt(&["enqueue", "q"], "kept").refused(0, &[]);

    let ballast = fill(&disk, 0);
    attempt(&["enqueue", "q"], "refused").refused(75, &["msgt.db", "full"]);
    attempt(&["dequeue", "q"], "").refused(75, &["msgt.db", "full"]);
    drop(ballast);
    let ballast = fill(&disk, 64 << 10);
    let copy = disk.join("copy.db");
    attempt(&["backup", copy.to_str().unwrap()], "").refused(75, &["full"]);
    assert!(!copy.exists(), "half a backup is not left to be trusted");
    drop(ballast);
    assert_eq!(attempt(&["dequeue", "q", "--all"], "").out, "kept\n");
}

#[test]
#[ignore = "needs `unshare` and user namespaces"]
fn a_following_consumer_waits_for_room() {
    let Some(disk) = small_disk() else { return };
    let (site, database) = (Site::new(&[]), disk.join("msgt.db"));
    let engine = Engine::builder(&database).open().unwrap();
    engine.enqueue(NewMessage::new("q", "kept")).unwrap();
    let (ballast, mut command) = (fill(&disk, 0), site.command(&["dequeue", "q", "--follow"]));
    command.arg("--db").arg(database).stderr(File::create(site.path("errors")).unwrap());
    let (_consumer, mut lines) = Running::with_lines(&mut command);
    eventually("it complains", || fs::read_to_string(site.path("errors")).unwrap().contains("full").then_some(()));
    drop(ballast);
    assert_eq!(lines.next().as_deref(), Some("kept"));
    eventually("it is acknowledged", || (states(&engine) == ["done 1"]).then_some(()));
}

#[test]
#[ignore = "needs `unshare` and user namespaces"]
fn a_following_consumer_waits_for_room_for_its_commands_input() {
    let Some(disk) = small_disk() else { return };
    let site = Site::new(&[]);
    site.run(&["enqueue", "q"], "kept\n");
    let (ballast, mut command) = (fill(&disk, 0), site.command(&["dequeue", "q", "--follow", "--exec", "cat"]));
    command.env("TMPDIR", &disk).stderr(File::create(site.path("errors")).unwrap());
    let (_consumer, mut lines) = Running::with_lines(&mut command);
    eventually("it complains", || fs::read_to_string(site.path("errors")).unwrap().contains("space").then_some(()));
    drop(ballast);
    assert_eq!(lines.next().as_deref(), Some("kept"));
}

#[test]
#[ignore = "needs `unshare` and user namespaces"]
fn a_full_temporary_folder_costs_no_message() {
    let Some(disk) = small_disk() else { return };
    let (site, engine) = site_with(&[]);
    site.run(&["rules", "add", "test.Trail", "--on", "Enqueue", "--config", "{mark: '', split: true}"], "");
    site.write("large", format!(r#"{{"trail":"{}","parts":120}}"#, "x".repeat(100_000)));
    let enqueue = || site.command(&["enqueue", "q", "large"]).env("TMPDIR", &disk).output().unwrap();
    for (spare, mention) in [(0, "no private copy"), (5 << 20, "cannot spool")] {
        let (_ballast, output) = (fill(&disk, spare), enqueue());
        assert!(
            output.status.code() == Some(75) && String::from_utf8_lossy(&output.stderr).contains(mention),
            "{output:?}"
        );
    }
    assert!(enqueue().status.success());
    assert_eq!(states(&engine).len(), 120);
}

#[test]
#[ignore = "needs `unshare` and user namespaces"]
fn a_server_waits_for_room_in_its_output_folder() {
    let Some(disk) = small_disk() else { return };
    let (site, engine) = site_with(&[]);
    site.write("msgt.toml", format!("[[destinations]]\nkind = 'folder'\nqueue = 'q'\npath = '{}/out'", disk.display()));
    site.run(&["queues", "set", "q", "--max-attempts", "1"], "");
    let (server, ballast) = (Server::start(&site), fill(&disk, 0));
    site.run(&["enqueue", "q", "--lines"], "a\n".repeat(9));
    eventually("it complains", || server.log().contains("No space left").then_some(()));
    drop(ballast);
    eventually("all are delivered", || (states(&engine) == ["done 1"; 9]).then_some(()));
    assert_eq!(fs::read_dir(disk.join("out")).unwrap().count(), 9);
}

#[test]
#[ignore = "needs `unshare` and user namespaces"]
fn a_server_whose_database_is_full_is_not_ready_and_keeps_the_order_of_files() {
    let Some(disk) = small_disk() else { return };
    let site = Site::new(&[]);
    let source = "[[sources]]\nkind = 'folder'\nqueue = 'q'\ninput = 'in'\nsettle = '0s'\npoll = '20ms'";
    site.write("msgt.toml", format!("db = '{}/msgt.db'\n{source}", disk.display()));
    let (server, ballast) = (Server::start(&site), fill(&disk, 0));
    let is_ready = || ureq::get(format!("{}/readyz", server.url)).config().proxy(None).build().call().is_ok();
    let contents: Vec<String> = (100..200).map(|number| format!("{number:9000}\n")).collect();
    for content in &contents {
        site.write("next", content);
        fs::rename(site.path("next"), site.path(&format!("in/{}", content.trim()))).unwrap();
    }
    eventually("it is not ready", || (!is_ready()).then_some(()));
    drop(ballast);
    eventually("all are taken", || {
        (fs::read_dir(site.path("in/done")).unwrap().count() == 100 && is_ready()).then_some(())
    });
    assert!(site.run(&["dequeue", "q", "--all"], "") == contents.concat());
}

#[test]
fn a_read_only_database_is_named_and_works_again_once_it_is_writable() {
    const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
    let site = Site::new(&[]);
    site.run(&["enqueue", "q"], "kept");
    let attempt = |arguments: &[&str]| {
        let mut command = site.command(arguments);
        // SAFETY: `prctl` is safe after a fork. It fails, harmlessly, for anyone but root, whom it binds to permissions.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE);
                Ok(())
            })
        };
        let output = command.output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    for (name, read_only, writable) in [("", 0o500, 0o700), ("msgt.db", 0o400, 0o600)] {
        fs::set_permissions(site.path(name), Permissions::from_mode(read_only)).unwrap();
        for (is_done, said) in [attempt(&["enqueue", "q"]), attempt(&["dequeue", "q"])] {
            assert!(
                !is_done && said.contains("msgt.db") && said.contains("writable") && !said.contains("kept"),
                "{said}"
            );
        }
        fs::set_permissions(site.path(name), Permissions::from_mode(writable)).unwrap();
    }
    assert_eq!(attempt(&["dequeue", "q", "--all", "--quiet"]), (true, "kept\n".to_owned()));
}
