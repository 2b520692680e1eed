//! An HTTP service, against a server that gives set answers and keeps the requests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use message_transform::FailureKind::{Permanent, Retryable};
use message_transform::Service;

use super::{refused, rows};

pub fn answer(status: u16, content_type: &str, body: &str) -> String {
    let head = format!("content-type: {content_type}\r\nconnection: close\r\nlocation: /elsewhere");
    format!("HTTP/1.1 {status} X\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

/// Reads one request, and gives it with plain line feeds. It is empty if the client hangs up first.
pub fn read_request(socket: impl Read) -> String {
    let (mut socket, mut request) = (BufReader::new(socket), String::new());
    while socket.read_line(&mut request).is_ok_and(|length| length > 2) {}
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    socket.take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
    request.replace("\r\n", "\n")
}

/// Gives each answer to one request. Returns its URL and the requests, with plain line feeds.
pub fn serve(answers: impl Into<Vec<String>>) -> (String, Receiver<String>) {
    let (listener, (record, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let (url, answers) = (format!("http://{}", listener.local_addr().unwrap()), answers.into());
    std::thread::spawn(move || {
        for answer in answers {
            let mut socket = listener.accept().unwrap().0;
            let _ = record.send(read_request(&mut socket));
            let _ = socket.write_all(answer.as_bytes());
        }
    });
    (url, requests)
}

fn answering(answer: String) -> Service {
    Service::http(serve([answer]).0).function("f", "GET /")
}

#[test]
fn values_are_encoded_wherever_they_stand() {
    let (url, requests) = serve(vec![answer(204, "", ""); 3]);
    let service = Service::http(format!("{url}/api/?tenant=7"))
        .header("X-Key", "k")
        .function("get", "GET /prices/{v}?q={v}\nX-Value: {v}")
        .function("put", "PUT /a\n\n{\"fixed\": {\"v\": {v}}}")
        .function("post", "POST /orders/{id}");
    let value = r#""../a b?&=#%é\r\nX: \"""#;
    rows(&service, &format!("get {{v: {value}}}; put {{v: {value}}}; post {{id: 1, total: 12.50}}"));

    let [get, put, post] = [(); 3].map(|()| requests.recv().unwrap());
    let encoded = "..%2Fa%20b%3F%26%3D%23%25%C3%A9%0D%0AX%3A%20%22";
    assert!(get.starts_with(&format!("GET /api/prices/{encoded}?q={encoded}&tenant=7 HTTP/1.1\n")), "{get}");
    assert!(get.contains("\nx-value: ../a b?&=#%25%C3%A9%0D%0AX: \"\n") && get.contains("\nx-key: k\n"), "{get}");
    assert!(put.ends_with(&format!("\n\n{{\"fixed\": {{\"v\": {value}}}}}")), "{put}");
    assert!(post.starts_with("POST /api/orders/1?tenant=7 ") && post.ends_with("\n\n{\"total\":12.50}"), "{post}");
    assert!(post.contains("\ncontent-type: application/json\n"), "{post}");

    for value in ["'..'", "''", "null", "[1]"] {
        refused(&service, &format!("get {{v: {value}}}"), Permanent, "parameter `v`");
    }
}

#[test]
fn a_response_becomes_rows_with_exact_numbers() {
    for (content_type, body, wanted) in [
        ("application/json", r#"[{"p": 12.50}, {"p": 1e400}]"#, r#"[{"p":12.50},{"p":1e400}]"#),
        ("application/json", "\u{feff}{\"p\": 0.10}", r#"[{"p":0.10}]"#),
        ("application/json", "7.0", r#"[{"body":7.0}]"#),
        ("application/json", "null", "[]"),
        ("text/plain", "booked", r#"[{"body":"booked"}]"#),
    ] {
        assert_eq!(rows(&answering(answer(200, content_type, body)), "f"), wanted);
    }
    refused(&answering(answer(200, "application/json", r#"{"p": 1"#)), "f", Retryable, "not JSON");
    refused(&answering(answer(200, "text/plain", &"x".repeat(17 << 20))), "f", Permanent, "over the limit");
}

#[test]
fn only_an_ordinary_4xx_fails_for_good() {
    for status in [400, 403, 404, 409, 422] {
        refused(&answering(answer(status, "text/plain", "no such sku")), "f", Permanent, ": no such sku");
    }
    for status in [301, 307, 401, 408, 429, 500, 503] {
        refused(&answering(answer(status, "", "")), "f", Retryable, &format!("HTTP {status}"));
    }
    assert_eq!(rows(&answering(answer(404, "", "")).empty_on_404("f"), "f"), "[]");
}

fn busy(status: u16, retry_after: &str) -> String {
    let headers = format!("\r\ndate: Tue, 15 Jul 2025 09:00:00 GMT\r\nretry-after: {retry_after}\r\n");
    answer(status, "text/plain", "slow down").replacen("\r\n", &headers, 1)
}

#[test]
fn a_request_is_sent_again_after_a_wait_that_fits_in_the_time_out() {
    let past = "Tue, 15 Jul 2025 08:00:00 GMT";
    let (url, requests) = serve([busy(429, "0"), busy(503, past), answer(200, "application/json", "{}")]);
    assert_eq!(rows(&Service::http(url).function("f", "POST /orders"), "f {total: 12.50}"), "[{}]");
    let sent: Vec<_> = requests.iter().collect();
    assert!(sent.len() == 3 && sent.iter().all(|request| request.ends_with(r#"{"total":12.50}"#)), "{sent:?}");
}

#[test]
fn any_other_wait_is_left_to_the_queue() {
    for (first, times, mention) in [
        (busy(429, "120"), 1, "(retry after 120 s): slow down"),
        (busy(429, &u64::MAX.to_string()), 1, "HTTP 429"),
        (busy(503, "Tue, 15 Jul 2025 09:05:00 GMT"), 1, "(retry after 300 s)"),
        (busy(503, "soon"), 1, "Unavailable: slow down"),
        (busy(500, "0"), 1, "HTTP 500"),
        (busy(429, "0"), 4, "HTTP 429"),
    ] {
        let (url, _) = serve([vec![first; times], vec![answer(200, "", "")]].concat());
        refused(&Service::http(url).function("f", "GET /"), "f", Retryable, mention);
    }
}

#[test]
fn a_server_that_breaks_off_or_stays_silent_is_retried() {
    let whole = answer(200, "text/plain", "12.50");
    for cut in [0, 20, whole.len() - 2] {
        refused(&answering(whole[..cut].to_owned()), "f", Retryable, "service erp: f: ");
    }
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let service = Service::http(format!("http://{}", silent.local_addr().unwrap())).function("f", "GET /");
    refused(&service.timeout(Duration::from_millis(50)), "f", Retryable, "timed out");
}

#[test]
fn a_credential_that_the_server_repeats_is_hidden() {
    let service = answering(answer(401, "", "bad token hunter2")).header("Authorization", "Bearer hunter2");
    refused(&service, "f", Retryable, "bad token ***");
    assert!(!format!("{service:?}").contains("hunter2"));
}
