//! Certificates, lists of hosts, variables and the password file, each tried with `psql` too.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use message_transform::NewMessage;
use message_transform_tests::{PostgresCluster, PostgresDatabase, Site};

use super::{open, put, take};
use crate::services::tls::openssl;

/// A server, and a home folder in which both clients run.
struct Clients {
    home: Site,
    database: PostgresDatabase,
    cluster: PostgresCluster,
}

impl Clients {
    fn new() -> Self {
        let cluster = PostgresCluster::start();
        Self { home: Site::new(&[]), database: cluster.database(), cluster }
    }

    fn url(&self, host: &str, options: &str) -> String {
        format!("{}{options}", self.database.url().replace("127.0.0.1", host))
    }

    /// Whether `psql` connects, and the error of `msgt` if that does not. `variables` are like `A=1 B=2`.
    fn attempt(&self, url: &str, variables: &str) -> (bool, Option<String>) {
        let run = |command: &mut Command| {
            command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            command.envs(variables.split_whitespace().map(|set| set.split_once('=').unwrap()));
            command.env("HOME", self.home.path("")).current_dir(self.home.path("")).output().unwrap()
        };
        let psql = run(Command::new("psql").args(["--no-password", "--command", "SELECT 1", url]));
        let ours = run(&mut self.home.command(&["--db", url, "enqueue", "q", "/dev/null"]));
        (psql.status.success(), (!ours.status.success()).then(|| String::from_utf8_lossy(&ours.stderr).into_owned()))
    }

    #[track_caller]
    fn both_connect(&self, url: &str, variables: &str) {
        assert_eq!(self.attempt(url, variables), (true, None), "{url} {variables}");
    }

    #[track_caller]
    fn both_refuse(&self, url: &str, variables: &str, mention: &str) {
        self.refuses(false, url, variables, mention);
    }

    /// Where `msgt` is stricter on purpose.
    #[track_caller]
    fn only_psql_connects(&self, url: &str, variables: &str, mention: &str) {
        self.refuses(true, url, variables, mention);
    }

    #[track_caller]
    fn refuses(&self, psql_connects: bool, url: &str, variables: &str, mention: &str) {
        let (connects, error) = self.attempt(url, variables);
        let is_mentioned = error.as_ref().is_some_and(|error| error.contains(mention));
        assert!(connects == psql_connects && is_mentioned, "{url} {variables}: psql {connects}, ours {error:?}");
    }

    /// As PostgreSQL's manual makes it: an authority, with no alternative names.
    fn self_signed(&self, name: &str, common_name: &str) {
        openssl(
            &self.home,
            &format!("req -new -x509 -nodes -text -out {name}.crt -keyout {name}.key -subj /CN={common_name}"),
        );
    }

    /// As PostgreSQL's manual makes it, which before OpenSSL 3.2 gives version 1.
    fn issue(&self, name: &str, common_name: &str, issuer: &str) {
        openssl(
            &self.home,
            &format!("req -new -nodes -text -out {name}.csr -keyout {name}.key -subj /CN={common_name}"),
        );
        let signer = format!("-CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial");
        openssl(&self.home, &format!("x509 -req -in {name}.csr -text {signer} -out {name}.crt"));
    }

    fn serve(&self, certificate: &str, key: &str, setting: &str) {
        for name in [certificate, key] {
            self.cluster.append(&format!("{certificate}-{name}"), &fs::read_to_string(self.home.path(name)).unwrap());
        }
        let files = format!("ssl_cert_file = '{certificate}-{certificate}'\nssl_key_file = '{certificate}-{key}'");
        self.cluster.restart_with(&format!("ssl = on\n{files}\n{setting}"));
    }

    fn copy(&self, from: &str, to: &str) {
        fs::create_dir_all(self.home.path(to).parent().unwrap()).unwrap();
        fs::copy(self.home.path(from), self.home.path(to)).unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn the_usual_self_signed_certificate_is_trusted_once_it_is_named() {
    let clients = Clients::new();
    let (by_name, by_address) = (|more| clients.url("localhost", more), |more| clients.url("127.0.0.1", more));
    clients.self_signed("own", "localhost");
    clients.self_signed("other", "localhost");
    clients.both_refuse(&by_name(""), "PGSSLMODE=require", "does not support TLS");
    // The address is that of this machine, but the name is not.
    let far = clients.url("db.test", "&hostaddr=127.0.0.1");
    clients.only_psql_connects(&far, "PGSSLMODE=disable", "PGSSLMODE=disable cannot weaken");

    clients.serve("own.crt", "own.key", "");
    clients.both_connect(&by_name("&sslrootcert=own.crt&sslmode=verify-full&channel_binding=require"), "");
    clients.both_connect(&by_address("&sslrootcert=own.crt"), "");
    clients.both_connect(&by_address("&sslrootcert=own.crt&sslmode=verify-ca"), "");
    clients.both_connect(&by_name(""), "PGSSLMODE=verify-full PGSSLROOTCERT=own.crt");
    clients.both_connect(&by_name(""), "PGSSLMODE=require");
    clients.both_refuse(&by_address("&sslrootcert=own.crt&sslmode=verify-full"), "", "sslmode=verify-ca");
    clients.both_refuse(&by_name("&sslrootcert=other.crt&sslmode=verify-ca"), "", "certificate");
    clients.both_refuse(&by_name(""), "PGSSLMODE=require PGSSLROOTCERT=other.crt", "certificate");
    clients.only_psql_connects(&by_name("&sslmode=require"), "", "set sslrootcert");
    clients.only_psql_connects(&far, "PGSSLMODE=require", "set sslrootcert");
    clients.copy("own.crt", ".postgresql/root.crt");
    clients.both_connect(&by_name("&sslmode=verify-full"), "");

    openssl(&clients.home, "x509 -in own.crt -key own.key -days -1 -out expired.crt");
    clients.serve("expired.crt", "own.key", "");
    clients.both_refuse(&by_name("&sslrootcert=expired.crt&sslmode=verify-ca"), "", "expired");
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_private_authority_vouches_for_the_server_and_the_client() {
    let clients = Clients::new();
    let url = |host, more: &str| clients.url(host, &format!("&hostaddr=127.0.0.1&sslrootcert=root.crt{more}"));
    clients.self_signed("root", "root");
    // It has the same name, so only the signature tells them apart.
    clients.self_signed("other", "root");
    clients.issue("server", "*.erp.test", "root");
    clients.issue("client", "tester", "root");
    clients.serve("server.crt", "server.key", "");
    for version in ["TLSv1.2", "TLSv1.3"] {
        clients.cluster.restart_with(&format!("ssl_max_protocol_version = '{version}'"));
        clients.both_connect(&url("db.erp.test", "&sslmode=verify-full"), "");
    }
    clients.both_connect(&url("db.test", "&sslmode=verify-ca"), "");
    clients.both_refuse(&url("a.db.erp.test", "&sslmode=verify-full"), "", "not valid for name");
    clients.both_refuse(&url("db.erp.test", "&sslmode=verify-ca&sslrootcert=other.crt"), "", "certificate");
    clients.only_psql_connects(&url("db.test", ""), "", "sslmode=verify-ca");
    let weakened = clients.url("db.test", "&hostaddr=127.0.0.1");
    clients.only_psql_connects(&weakened, "PGSSLMODE=verify-ca PGSSLROOTCERT=root.crt", "cannot weaken");

    clients.cluster.append("root.crt", &fs::read_to_string(clients.home.path("root.crt")).unwrap());
    clients.cluster.append("certificates.conf", "hostssl all all all cert");
    clients.cluster.restart_with("ssl_ca_file = 'root.crt'\nhba_file = 'data/certificates.conf'");
    let plain = url("db.erp.test", "");
    clients.both_refuse(&plain, "", "requires a valid client certificate");
    clients.both_connect(&url("db.erp.test", "&sslcert=client.crt&sslkey=client.key"), "");
    clients.both_connect(&plain, "PGSSLCERT=client.crt PGSSLKEY=client.key");
    clients.copy("client.crt", ".postgresql/postgresql.crt");
    clients.copy("client.key", ".postgresql/postgresql.key");
    clients.both_connect(&plain, "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn variables_and_the_password_file_fill_in_the_url() {
    let clients = Clients::new();
    let config: postgres::Config = clients.database.url().parse().unwrap();
    let (port, database) = (config.get_ports()[0], config.get_dbname().unwrap());
    let password = str::from_utf8(config.get_password().unwrap()).unwrap();
    let variables = format!("PGHOST=127.0.0.1 PGPORT={port} PGUSER=tester PGDATABASE={database}");
    clients.both_connect("postgres://", &format!("{variables} PGPASSWORD={password}"));
    clients.both_refuse("postgres://", &variables, "password");

    let lines =
        format!("# Ours\r\n127.0.0.1:1:*:tester:wrong\r\n*:{port}:{database}:tester:{password}\r\n*:*:*:*:wrong");
    clients.home.write(".pgpass", lines);
    let set_mode = |mode| fs::set_permissions(clients.home.path(".pgpass"), Permissions::from_mode(mode)).unwrap();
    set_mode(0o644);
    clients.both_refuse("postgres://", &variables, "chmod 600");
    set_mode(0o600);
    clients.both_connect("postgres://", &variables);
    clients.both_refuse("postgres://", &format!("{variables} PGPASSWORD=wrong"), "password authentication failed");
    fs::rename(clients.home.path(".pgpass"), clients.home.path("passwords")).unwrap();
    clients.both_connect("postgres://", &format!("{variables} PGPASSFILE=passwords"));
    clients.both_connect(&format!("postgres://127.0.0.1:{port}/{database}?passfile=passwords"), "PGUSER=tester");
    assert_eq!(clients.database.sql("SELECT count(*) FROM message"), ["4"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_that_never_answers_is_passed_over_and_then_tried_last() {
    let clients = Clients::new();
    let url_behind = |silent: &TcpListener| {
        clients.url(&format!("{},127.0.0.1", silent.local_addr().unwrap()), "&connect_timeout=3")
    };
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    clients.both_connect(&url_behind(&silent), "");

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let engine = open(&url_behind(&silent));
    clients.database.disconnect_all();
    put(&engine, [NewMessage::new("q", "a")]);
    assert_eq!(take(&engine, 9), ["", "a"]);
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
}
