//! What every remote folder must do beyond what all connectors do.

use std::collections::BTreeSet;
use std::time::Duration;

use message_transform_tests::{Server, Site};

use super::{FileServer, Graph, Minio, OpenSsh, Pyftpdlib, Vsftpd, binary, payload, test_error};
use crate::cli::{column, eventually, words};
use crate::serve::{await_connectors, await_distinct_states, distinct_states};

macro_rules! on_each_server {
    ([$($name:ident: $server:ty),*], $tests:tt) => {
        $(on_each_server!($name, $server, $tests);)*
    };
    ($name:ident, $server:ty, [$($test:ident),*]) => {
        mod $name {
            use super::*;

            $(#[test]
            #[ignore = "needs a server of files"]
            fn $test() {
                let site = Site::new(&[]);
                super::$test(&site, &<$server>::start(&site));
            })*
        }
    };
}

on_each_server!(
    [openssh: OpenSsh, vsftpd: Vsftpd, pyftpdlib: Pyftpdlib, minio: Minio, graph: Graph],
    [
        any_name_and_size_comes_in_unchanged,
        files_go_out_unchanged_and_replace_nothing,
        a_file_that_stays_is_taken_once_and_again_when_it_changes,
        a_wrong_password_is_an_outage_and_is_not_shown,
        a_server_that_hangs_and_restarts_loses_and_doubles_nothing
    ]
);

const NAMES: [&str; 4] = ["a b+c %41.edi", "Größe 注文.txt", "[x]#{y};=.csv", "empty"];

fn sizes() -> [Vec<u8>; 4] {
    [binary(100), binary(70_000), binary(11 << 20), Vec::new()]
}

pub fn any_name_and_size_comes_in_unchanged(site: &Site, remote: &impl FileServer) {
    site.write("msgt.toml", remote.source("subfolders = true"));
    NAMES.iter().zip(sizes()).for_each(|(name, content)| remote.put(site, &format!("in/north side/{name}"), &content));
    remote.put(site, "in/huge", &binary(13 << 20));
    remote.put(site, "in/sending.part", b"half");
    remote.put(site, "in/Done/old", b"on some servers this is `done`");
    remote.put(site, "in/done/north side/empty", b"an earlier one");
    let _server = Server::of(&mut site.command(&words("serve --max-payload 12MiB")));
    eventually("all are put away", || {
        remote.names(site, "in/north side").is_empty() && remote.names(site, "in/error").len() == 2
    });
    assert_eq!(remote.names(site, "in"), ["sending.part"]);
    // Some servers show a file before its bytes have come.
    eventually("the reason names the limit", || {
        String::from_utf8(remote.get(site, "in/error/huge.reason")).unwrap().contains("limit")
    });
    assert_eq!(remote.names(site, "in/done/north side").len(), 5);
    assert_eq!(remote.get(site, "in/done/north side/empty"), b"an earlier one");
    let messages = site.json(&words("messages list"));
    assert_eq!(messages.len(), 4);
    for (name, content) in NAMES.iter().zip(sizes()) {
        let message = messages.iter().find(|message| message["file_name"] == *name).unwrap();
        assert!(payload(site, &message["id"].to_string()) == content, "{name}");
    }
}

pub fn files_go_out_unchanged_and_replace_nothing(site: &Site, remote: &impl FileServer) {
    site.write("msgt.toml", remote.destination(""));
    remote.put(site, "out/empty", b"somebody else's");
    for (name, content) in NAMES.iter().zip(sizes()).chain([(&"../up", b"stays inside".to_vec())]) {
        site.run(&["enqueue", "q", "--file-name", name], content);
    }
    let _server = Server::start(site);
    await_distinct_states(site, "q", &["done 1"]);
    assert_eq!(remote.files(site, "out").len(), 6);
    assert_eq!(
        [remote.get(site, "out/empty"), remote.get(site, "out/_._up")],
        [&b"somebody else's"[..], b"stays inside"]
    );
    for (name, content) in NAMES.map(|name| name.replace("empty", "empty-4")).iter().zip(sizes()) {
        assert!(remote.get(site, &format!("out/{name}")) == content, "{name}");
    }
}

pub fn a_file_that_stays_is_taken_once_and_again_when_it_changes(site: &Site, remote: &impl FileServer) {
    site.write("msgt.toml", remote.source("after = 'leave'"));
    // So the receipts cannot be what keeps it from being taken again.
    site.run(&words("queues set q --duplicate-window 0s"), "");
    let taken = || column(site, "submissions list", "id").len();
    for (count, name, content) in [(1, "a", "1"), (2, "b", "2"), (3, "a", "33")] {
        let _server = Server::start(site);
        remote.put(site, &format!("in/{name}"), content.as_bytes());
        eventually("it is taken", || taken() >= count);
        std::thread::sleep(Duration::from_millis(700));
    }
    assert_eq!(column(site, "dequeue q --all", "payload"), ["1", "2", "33"]);
    assert_eq!(remote.names(site, "in"), ["a", "b"]);
}

fn a_wrong_password_is_an_outage_and_is_not_shown(site: &Site, remote: &impl FileServer) {
    let (right, wrong) = (remote.options(), remote.wrong_options(site));
    let settings = remote.source("") + &remote.destination("");
    site.write("msgt.toml", &settings);
    assert_eq!(test_error(site), "");
    site.write("msgt.toml", settings.replace(&right, &wrong));
    site.run(&words("enqueue q"), "1");
    assert_ne!(test_error(site), "");
    let server = Server::start(site);
    assert!(!(await_connectors(site, &["down", "down"]) + &server.log()).contains("other secret"));
    await_distinct_states(site, "q", &["ready 0"]);
}

fn a_server_that_hangs_and_restarts_loses_and_doubles_nothing(site: &Site, remote: &impl FileServer) {
    const FILES: usize = 40;
    site.write("msgt.toml", remote.source("timeout = '2s'\nafter = 'delete'") + &remote.destination("timeout = '2s'"));
    (0..FILES).for_each(|number| remote.put(site, &format!("in/{number}"), &binary(300_000 + number)));
    let _server = Server::start(site);
    eventually("transfers are under way", || !remote.files(site, "out").is_empty());
    remote.daemon().freeze();
    eventually("it is noticed", || column(site, "connectors list", "state").contains(&"down".to_owned()));
    let before = column(site, "messages list --state done", "id").len();
    assert!(before < FILES, "the server hung too late");
    remote.daemon().restart();
    eventually("it goes on", || column(site, "messages list --state done", "id").len() > before);
    remote.daemon().restart();
    eventually("all are through", || column(site, "messages list --state done", "id").len() >= FILES);
    await_connectors(site, &["up", "up"]);
    eventually("all are deleted", || remote.names(site, "in").is_empty());
    assert_eq!(
        (column(site, "messages list", "id").len(), distinct_states(site, "q")),
        (FILES, vec!["done 1".to_owned()])
    );
    assert_eq!(BTreeSet::from_iter(remote.names(site, "out")), (0..FILES).map(|number| number.to_string()).collect());
    assert!((0..FILES).all(|number| remote.get(site, &format!("out/{number}")) == binary(300_000 + number)));
}

#[test]
#[ignore = "needs MinIO"]
fn a_listing_goes_on_past_its_first_page() {
    let site = Site::new(&[]);
    let remote = Minio::start(&site);
    (0..1003).for_each(|number| remote.put(&site, &format!("in/{number:04}"), b"1"));
    site.write("msgt.toml", remote.source("prefix = '100'"));
    let _server = Server::start(&site);
    eventually("the last three are taken", || remote.names(&site, "in/done") == ["1000", "1001", "1002"]);
}

#[test]
#[ignore = "needs vsftpd"]
fn messages_of_one_name_each_get_a_file_whatever_the_server_refuses_or_hides() {
    let site = Site::new(&[]);
    let remote = Vsftpd::with_settings(&site, "explicit", "cmds_denied=STOR\n");
    site.write("msgt.toml", remote.destination("direct = true\nworkers = 4\nbatch = 1"));
    let enqueue = |payloads: &str| site.run(&words("enqueue q --lines --file-name a"), payloads);
    let restart_denying = |commands: &str| {
        let settings = crate::serve::read(&site, "vsftpd.conf");
        site.write("vsftpd.conf", format!("{}cmds_denied={commands}\n", settings.split("cmds_denied").next().unwrap()));
        remote.daemon().restart();
    };
    enqueue("1\n1\n11\n111");
    let _server = Server::start(&site);
    await_connectors(&site, &["down"]);
    restart_denying("STOU");
    await_distinct_states(&site, "q", &["done 1"]);
    let contents =
        || remote.names(&site, "out").iter().map(|name| remote.get(&site, &format!("out/{name}")).len()).sum::<usize>();
    assert_eq!(contents(), 7);

    std::fs::remove_file(site.path("remote/out/a")).unwrap();
    let before = contents();
    restart_denying("SIZE,MDTM,LIST,RETR");
    for payload in ["1", "22"] {
        enqueue(payload);
        await_distinct_states(&site, "q", &["done 1"]);
    }
    assert_eq!((contents() - before, remote.get(&site, "out/a")), (3, b"1".to_vec()));
}
