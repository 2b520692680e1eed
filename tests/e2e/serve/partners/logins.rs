//! The ways of logging in to SFTP and FTP servers, and servers that allow less than usual.

use std::fs;
use std::process::Command;

use message_transform_tests::{Daemon, Server, Site, key_pair, repository};

use super::as2_partner::identity;
use super::file_servers::PASSWORD;
use super::{FileServer, OpenSsh, Pyftpdlib, Vsftpd, folders, test_error};
use crate::cli::{column, eventually, words};
use crate::serve::{await_connectors, await_distinct_states, read};

fn sftp_error(site: &Site, url: &str, options: &str) -> String {
    site.write("msgt.toml", format!("[[sources]]\nqueue = 'q'\nkind = 'sftp'\nurl = '{url}'\ninput = 'in'\n{options}"));
    test_error(site)
}

fn ssh_keygen(site: &Site, arguments: &str) -> String {
    String::from_utf8(
        Command::new("ssh-keygen").args(words(arguments)).current_dir(site.path("")).output().unwrap().stdout,
    )
    .unwrap()
}

#[test]
#[ignore = "needs OpenSSH"]
fn only_a_pinned_host_key_is_trusted_and_the_error_shows_the_servers() {
    let site = Site::new(&[]);
    let remote = OpenSsh::start(&site);
    let error = |options: &str| sftp_error(&site, &remote.url, &format!("private_key = 'user'\n{options}"));
    let [first, second, other] = ["host", "host-ecdsa", "user"]
        .map(|name| ssh_keygen(&site, &format!("-lf {name}")).split(' ').nth(1).unwrap().to_owned());
    assert!([&*first, &second, "is unknown"].iter().all(|part| error("").contains(part)), "{}", error(""));
    assert!(error(&format!("host_key = '{other}'")).contains("has changed"));
    assert_eq!(error(&format!("host_key = ['{other}', '{second}']")), "");
    let known = |key: &str| {
        site.write("known", format!("[127.0.0.1]:{} {}", remote.daemon().port, read(&site, key)));
        ssh_keygen(&site, "-Hf known");
        error("known_hosts = 'known'")
    };
    assert_eq!(known("host-ecdsa.pub"), "");
    assert!(known("user.pub").contains("has changed"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn keys_of_each_kind_and_form_log_in_with_their_passphrase() {
    let site = Site::new(&[]);
    let remote = OpenSsh::start(&site);
    for (name, flags) in [
        ("a", "-t ed25519 -a 1"),
        ("b", "-t ecdsa -a 1"),
        ("c", "-t rsa -b 2048 -m PEM"),
        ("d", "-t rsa -b 2048 -m PKCS8"),
    ] {
        key_pair(&site, name, &[&words(flags)[..], &["-N", PASSWORD]].concat());
        fs::copy(site.path(&format!("{name}.pub")), site.path("user.pub")).unwrap();
        site.write(name, read(&site, name).replace('\n', "\r\n"));
        let options = format!("private_key = '{name}'\nhost_key = '${{file:host.pub}}'\n");
        assert_eq!(sftp_error(&site, &remote.url, &format!("{options}passphrase = '{PASSWORD}'")), "", "{flags}");
        assert!(sftp_error(&site, &remote.url, &options).contains("`passphrase` is missing or wrong"), "{flags}");
    }
}

/// It gives short reads, and asks for the password in one of the two ways.
struct AsyncSsh<const IS_INTERACTIVE: bool>(Daemon);

impl<const IS_INTERACTIVE: bool> FileServer for AsyncSsh<IS_INTERACTIVE> {
    fn start(site: &Site) -> Self {
        key_pair(site, "host", &["-t", "rsa", "-b", "2048"]);
        fs::create_dir_all(site.path("remote/in")).unwrap();
        Self(Daemon::python(site, "sftp.py", &[if IS_INTERACTIVE { "interactive" } else { "password" }]))
    }

    fn daemon(&self) -> &Daemon {
        &self.0
    }

    fn options(&self) -> String {
        format!(
            "kind = 'sftp'\nurl = 'sftp://u@127.0.0.1:{}'\npassword = '{PASSWORD}'\nhost_key = '${{file:host.pub}}'",
            self.0.port
        )
    }
}

fn with_password<S: FileServer>(test: fn(&Site, &S)) {
    let site = Site::new(&[]);
    let remote = S::start(&site);
    site.write("msgt.toml", remote.source("").replace(PASSWORD, "wrong"));
    assert!(test_error(&site).contains("refused the login"), "{}", test_error(&site));
    test(&site, &remote);
}

#[test]
#[ignore = "needs AsyncSSH"]
fn a_password_is_given_in_the_way_that_the_server_asks() {
    with_password::<AsyncSsh<false>>(folders::any_name_and_size_comes_in_unchanged);
    with_password::<AsyncSsh<true>>(folders::files_go_out_unchanged_and_replace_nothing);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_server_that_may_only_be_read_says_so_and_is_served_by_leave() {
    let site = Site::new(&[]);
    let remote = OpenSsh::with_flags(&site, "-R");
    site.write("msgt.toml", remote.source(""));
    remote.put(&site, "in/first", b"0");
    let server = Server::start(&site);
    eventually("it says why", || await_connectors(&site, &["up"]).contains("`after = \"leave\"`"));
    drop(server);
    assert_eq!(column(&site, "dequeue q --all", "payload"), ["0"]);

    let site = Site::new(&[]);
    folders::a_file_that_stays_is_taken_once_and_again_when_it_changes(&site, &OpenSsh::with_flags(&site, "-R"));
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_server_without_rename_needs_direct() {
    let site = Site::new(&[]);
    let remote = OpenSsh::with_flags(&site, "-P rename,posix-rename");
    site.write("msgt.toml", remote.destination(""));
    site.run(&words("enqueue q --file-name a"), "1");
    let server = Server::start(&site);
    assert!(await_connectors(&site, &["down"]).contains("`direct`"));
    crate::serve::terminate(&server);
    site.write("msgt.toml", remote.destination("direct = true"));
    let _next = Server::start(&site);
    await_distinct_states(&site, "q", &["done 1"]);
    assert_eq!(remote.get(&site, "out/a"), b"1");
}

#[test]
#[ignore = "needs vsftpd"]
fn implicit_tls_works_and_the_address_that_passive_mode_names_is_not_followed() {
    for test in [folders::any_name_and_size_comes_in_unchanged, folders::files_go_out_unchanged_and_replace_nothing] {
        let site = Site::new(&[]);
        test(
            &site,
            &Vsftpd::with_settings(&site, "implicit", "implicit_ssl=YES\ncmds_denied=EPSV\npasv_address=127.0.0.9\n"),
        );
    }
}

#[test]
#[ignore = "needs vsftpd and pyftpdlib"]
fn no_password_is_sent_without_the_tls_that_was_asked_for() {
    let site = Site::new(&[]);
    let (plain, secure) = (Pyftpdlib::start(&site), Vsftpd::start(&site));
    site.write("msgt.toml", plain.source("").replace("tls = 'none'", ""));
    assert!(test_error(&site).contains("the server refuses TLS"), "{}", test_error(&site));
    site.write("msgt.toml", secure.source("").replace("authority = 'ftp.pem'", ""));
    assert!(test_error(&site).contains("TLS failed"), "{}", test_error(&site));
}

#[test]
#[ignore = "needs OpenSSH and OpenSSL"]
fn every_table_of_the_manual_opens() {
    let site = Site::new(&[]);
    ["keys/known_hosts", "as2/x", "sftp.secret", "ftp.secret", "s3.secret", "graph.secret"]
        .into_iter()
        .for_each(|name| site.write(name, "x"));
    key_pair(&site, "keys/mill", &["-t", "ed25519"]);
    for name in ["mill", "harbour"] {
        identity(&site, name, 365);
        ["pem", "key"]
            .into_iter()
            .for_each(|kind| site.write(&format!("as2/{name}.{kind}"), read(&site, &format!("{name}.{kind}"))));
    }
    let manual = fs::read_to_string(repository().join("docs/partners.md")).unwrap();
    let blocks = manual
        .split("```toml")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .filter(|block| block.contains("kind ="));
    let open = |block: &str| {
        site.write("msgt.toml", block);
        // No connector has this name, so none connects.
        let output = site
            .command(&words("connectors test none"))
            .envs([("S3_KEY", "key"), ("GRAPH_CLIENT", "client")])
            .output()
            .unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(error.contains("`none`"), "{error}");
    };
    assert_eq!(blocks.map(open).count(), 5);
}
