//! What a connection string and the variables come to. Nothing here connects.

use tokio_postgres::config::{ChannelBinding, SslMode};

use super::*;

/// `variables` are `NAME=value`, separated by spaces.
fn parse(url: &str, purpose: Purpose, variables: &str) -> Result<Server, String> {
    let variables = format!("{variables} HOME=/nonexistent");
    let variable =
        |name: &str| variables.split(' ').find_map(|set| set.strip_prefix(name)?.strip_prefix('=')).map(String::from);
    Server::parse_in(url, purpose, Environment(&variable))
}

fn shown(url: &str, variables: &str) -> String {
    parse(url, Purpose::Store, variables).map_or_else(|error| error, |server| server.to_string())
}

#[test]
fn only_this_machine_goes_without_tls_and_no_variable_changes_that() {
    for (url, variables, mode) in [
        ("postgres://db.example/erp", "", SslMode::Require),
        ("postgres://u:sslmode@db.example/erp", "", SslMode::Require),
        ("postgres://db.example/erp", "PGSSLMODE=disable", SslMode::Require),
        ("postgres:///erp", "PGHOST=db.example PGSSLMODE=prefer", SslMode::Require),
        ("postgres://localhost/erp?hostaddr=192.0.2.1", "", SslMode::Require),
        ("postgres://db.example/erp?sslmode=disable", "PGSSLMODE=verify-full", SslMode::Disable),
        ("postgres://localhost/erp?sslmode=verify-full", "PGSSLMODE=disable", SslMode::Require),
        ("postgres://localhost/erp?sslrootcert=system", "PGSSLMODE=disable", SslMode::Require),
        ("postgres://localhost/erp", "PGSSLMODE=require", SslMode::Require),
        ("postgres://[::1]/erp", "PGSSLROOTCERT=/nonexistent", SslMode::Disable),
        ("host=/run/postgresql", "", SslMode::Disable),
    ] {
        assert_eq!(parse(url, Purpose::Store, variables).unwrap().security.mode, mode, "{url} {variables}");
    }
    let server = parse("postgres://db.example", Purpose::Store, "PGCHANNELBINDING=disable").unwrap();
    assert_eq!(server.config.get_channel_binding(), ChannelBinding::Prefer);
}

#[test]
fn variables_say_where_only_if_the_url_has_no_host() {
    for (url, place) in [
        ("postgres://", "`env` at x:7 or y:7"),
        ("postgres://:1/d", "`d` at x:1 or y:1"),
        ("postgres://a/d", "`d` at a:5432"),
        ("postgres://a/d?port=1", "`d` at a:1"),
        ("postgres://[::1]:1,%2Frun/d?host=c&port=3", "`d` at ::1:1 or /run:5432 or c:3"),
        (r"host = a,b port=1,2 dbname='it\'s a \\'", r"`it's a \` at a:1 or b:2"),
    ] {
        assert_eq!(shown(url, "PGHOST=x,y PGPORT=7 PGDATABASE=env"), format!("PostgreSQL database {place}"));
    }
}

#[test]
fn a_service_at_its_own_host_is_not_given_the_stores_login() {
    let login = |url, purpose| {
        let config = parse(url, purpose, "PGHOST=x PGUSER=env PGPASSWORD=secret").unwrap().config;
        (config.get_user() == Some("env"), config.get_password() == Some(b"secret"))
    };
    assert_eq!(login("postgres://a/d", Purpose::Store), (true, true));
    assert_eq!(login("postgres://u:p@a/d", Purpose::Store), (false, false));
    assert_eq!(login("postgres:///d", Purpose::Service), (true, true));
    assert_eq!(login("postgres://a/d", Purpose::Service), (false, false));
}

#[test]
fn an_option_that_cannot_be_followed_is_named() {
    for (options, mention) in [
        ("gssencmode=disable&client_encoding=utf8&keepalives_count=2&target_session_attrs=primary", "at a:5432"),
        ("sslmod=require", "`sslmod` is unknown; did you mean `sslmode`?"),
        ("sslmode=on", "`sslmode` must be disable,"),
        ("sslmode=verify-ca", "verify-ca needs `sslrootcert`"),
        ("sslmode=verify-ca&sslrootcert=system", "verify-ca needs `sslrootcert`"),
        ("sslcrl=revoked.pem", "`sslcrl` is not supported"),
        ("gssencmode=require", "`gssencmode` is supported only as disable or prefer"),
        ("sslkey=a.key", "`sslkey` needs `sslcert`"),
        ("sslcert=/nonexistent", "sslcert: cannot read /nonexistent"),
        ("connect_timeout=soon", "`connect_timeout`"),
        ("port=1,2", "`port` must be one"),
    ] {
        let shown = shown(&format!("postgres://a/d?{options}"), "");
        assert!(shown.contains(mention), "{options}: {shown}");
    }
    assert!(shown("postgres://a/d", "PGSSLMODE=on").starts_with("PGSSLMODE must be"));
    assert!(shown("postgres:///d", "PGSERVICE=erp").starts_with("PGSERVICE is not supported"));
}

#[test]
fn no_part_of_a_password_is_shown() {
    assert_eq!(shown("postgres://u:se%40cret@a:1,b/erp?pool_size=2", ""), "PostgreSQL database `erp` at a:1 or b:5432");
    for url in ["postgres://u:se@cret@a/erp", "postgres://u:se/cret@a/erp", "postgres://a/erp?password=se@cret"] {
        assert!(shown(url, "").starts_with("the URL is ambiguous"), "{url}");
    }
    for url in
        ["postgres://a/erp?password=se&cret=1", "password=se cret=1", "postgress://u:cret@a?b=c", "password='cret"]
    {
        let shown = shown(url, "");
        assert!(shown.starts_with("the URL is not like") && !shown.contains("cret"), "{shown}");
    }
}
