//! Files that come in from OpenSSH's server: many small ones beside its own client, and a large one.

use std::fs;
use std::process::Command;
use std::time::Duration;

use message_transform_tests::{Daemon, Server, Site, openssh};

use crate::measure::{compare, memory_of, rate, report};

const FILES: usize = 1000;
const LARGE_BYTES: usize = 200_000_000;

fn serving() -> (Site, Daemon, String) {
    let site = Site::new(&[]);
    let (daemon, url) = openssh(&site, "");
    let login = format!("url = '{url}'\nprivate_key = 'user'\nhost_key = '${{file:host.pub}}'");
    site.write(
        "msgt.toml",
        format!("[[sources]]\nkind = 'sftp'\nqueue = 'q'\n{login}\ninput = 'in'\ndone = 'done'\nsettle = '0s'"),
    );
    site.run(&["queues", "set", "q", "--max-attempts", "5"], "");
    (site, daemon, url)
}

fn content(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::fill(&mut bytes);
    bytes
}

/// Runs the server until it has put away every file.
fn take_all(site: &Site) -> Server {
    let server = Server::start(site);
    while fs::read_dir(site.path("remote/in")).unwrap().next().is_some() {
        std::thread::sleep(Duration::from_millis(5));
    }
    server
}

/// The rate at which `take` takes a folder of small files.
fn round(take: impl FnOnce(&Site, &str), count: impl FnOnce(&Site) -> usize) -> f64 {
    let (site, daemon, url) = serving();
    (0..FILES).for_each(|number| site.write(&format!("remote/in/{number}"), content(10_000)));
    site.write(
        "batch",
        (0..FILES).map(|it| format!("get in/{it} got/{it}\nrename in/{it} done/{it}\n")).collect::<String>(),
    );
    site.write("known", format!("[127.0.0.1]:{} {}", daemon.port, fs::read_to_string(site.path("host.pub")).unwrap()));
    ["got", "remote/done"].into_iter().for_each(|folder| fs::create_dir(site.path(folder)).unwrap());
    let rate = rate(FILES, || take(&site, &url));
    assert_eq!((count(&site), fs::read_dir(site.path("remote/done")).unwrap().count()), (FILES, FILES));
    rate
}

pub fn run() {
    let ours = || round(|site, _| drop(take_all(site)), |site| site.json(&["dequeue", "q", "--all"]).len());
    let get_and_rename = |site: &Site, url: &str| {
        let mut sftp = Command::new("sftp");
        sftp.args(["-F", "/dev/null", "-o", "UserKnownHostsFile=known", "-i", "user", "-b", "batch", url]);
        assert!(sftp.current_dir(site.path("")).output().unwrap().status.success());
    };
    let theirs = || round(get_and_rename, |site| fs::read_dir(site.path("got")).unwrap().count());
    compare(
        "1,000 files of 10 KB over SFTP, queued and moved",
        "OpenSSH's `sftp`, with `get` and `rename`",
        0.5,
        ours,
        theirs,
    );

    let (site, _daemon, _) = serving();
    site.write("remote/in/large", content(LARGE_BYTES));
    let memory = memory_of(take_all(&site).id(), "VmHWM").unwrap() as f64 / LARGE_BYTES as f64;
    assert_eq!(site.json(&["messages", "list"])[0]["size"], LARGE_BYTES);
    report(
        "A file of 200 MB over SFTP",
        "Its size",
        &format!("{memory:.2}x in peak memory"),
        "at most 2x",
        memory <= 2.0,
    );
}
