//! The three service drivers on real servers, driven by the scripts of `test.Calls`.

mod databases;
pub mod http;
mod http_client;
mod postgres;
pub mod program;
mod proxies;
pub mod sqlite;
pub mod tls;

use message_transform::testing::Harness;
use message_transform::{FailureKind, Service, ServiceDeclaration};

use crate::conformance::{failure, library};

fn calling(service: &Service) -> Harness {
    Harness::new().link(library()).service("erp", service.clone()).rule("test.Calls", "")
}

/// The rows of each call, a line each.
#[track_caller]
fn rows(service: &Service, script: &str) -> String {
    calling(service).run(script).unwrap_or_else(|error| panic!("{script}: {error}")).texts().concat()
}

/// Asserts that the script fails in this way, and gives the reason.
#[track_caller]
fn refused(service: &Service, script: &str, kind: FailureKind, mention: &str) -> String {
    let failure = failure(calling(service).run(script));
    assert!(failure.kind == kind && failure.reason.contains(mention), "{script}: {failure:?}");
    failure.reason
}

#[test]
fn an_operators_slip_is_named_and_spares_the_message() {
    let misnamed = Harness::new().link(library()).service("erp2", Service::sqlite("x")).rule("test.Calls", "");
    let unknown = failure(misnamed.run("f"));
    assert!(unknown.is_retryable() && unknown.reason.ends_with("did you mean `erp2`?"), "{unknown}");
    for (service, mention) in [
        (Service::sqlite("x").function("f", "SELECT 1; SELECT 2"), "function `f`: a function is one statement"),
        (Service::sqlite("x").password("x"), "only for PostgreSQL"),
        (Service::sqlite("x").read_only("f"), "no function `f`"),
        (Service::postgres("${MSGT_TEST_NEVER_SET}"), "MSGT_TEST_NEVER_SET is not set"),
        (Service::postgres("postgres://u:hunter2@[/d"), "the URL is not like"),
        (Service::http("127.0.0.1/api"), "the URL is not like"),
        (Service::http("http://127.0.0.1:80800/api"), "the URL is not like"),
    ] {
        assert!(service.check().unwrap_err().to_string().contains(mention), "{mention}");
        assert!(!refused(&service, "f", FailureKind::Retryable, mention).contains("hunter2"));
    }
}

#[test]
fn a_declaration_names_exactly_one_kind() {
    let read = |keys: &str| {
        let text = format!(r#"{{"name": "erp", "functions": {{}}, {keys}}}"#);
        serde_json::from_str::<ServiceDeclaration>(&text).map_err(|error| error.to_string())
    };
    assert_eq!(read(r#""sqlite": "a.db", "timeout": "2s""#).unwrap().value_chain, 1);
    assert!(read(r#""sqlite": "a.db", "http": "b""#).unwrap_err().contains("exactly one"));
    assert!(read(r#""sqlite": "a.db", "timeout": "2""#).unwrap_err().contains("timeout"));
    assert!(read(r#""sqlite": "a.db", "pasword": "2""#).unwrap_err().contains("pasword"));
    assert!(read(r#""sqlite": "a.db", "authority": "a.pem""#).unwrap_err().contains("only for HTTP"));
}
