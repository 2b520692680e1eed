//! The HTTP client that services and connectors share: tokens, dead connections, and how far a request got.

use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use message_transform::http::{Client, ErrorKind, HeaderMap, Incomplete, Method, Options, Request};
use message_transform::variables::Secrets;
use serde_json::{Value, json};

use super::http::{answer, read_request, serve};

pub fn client(options: Value, folder: &Path) -> Result<Client, String> {
    Client::new(&serde_json::from_value::<Options>(options).unwrap(), folder, &Secrets::default())
}

fn plain() -> Client {
    client(json!({}), Path::new("")).unwrap()
}

pub fn post(url: &str) -> Request<'static> {
    Request {
        method: Method::POST,
        url: url.parse().unwrap(),
        headers: HeaderMap::new(),
        body: Some(b"12.50"),
        timeout: Duration::from_secs(60),
        max_response_bytes: 100,
    }
}

fn token(name: &str, expires_in: Value) -> String {
    answer(200, "application/json", &json!({"access_token": name, "expires_in": expires_in}).to_string())
}

fn logging_in(token_url: &str) -> Client {
    let oauth = json!({
        "token_url": token_url, "client_id": "shop", "client_secret": "p@ss word", "scope": "a b",
        "parameters": {"audience": "erp"},
    });
    client(json!({"oauth": oauth}), Path::new("")).unwrap()
}

fn bearer(request: String) -> String {
    request.lines().find_map(|line| line.strip_prefix("authorization: Bearer ")).unwrap().to_owned()
}

#[test]
fn many_requests_share_one_token() {
    let (token_url, logins) = serve([token("first", json!("3600"))]);
    let (url, requests) = serve(vec![answer(204, "", ""); 4]);
    let client = logging_in(&token_url);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(client.clone().send(&post(&url)).unwrap().status, 204));
        }
    });
    assert_eq!(requests.iter().map(bearer).collect::<Vec<_>>(), ["first"; 4]);
    let login = logins.recv().unwrap();
    // The Base64 of `shop:p%40ss%20word`.
    assert!(login.contains("\nauthorization: Basic c2hvcDpwJTQwc3MlMjB3b3Jk\n"), "{login}");
    assert!(login.ends_with("\n\naudience=erp&grant_type=client_credentials&scope=a%20b"), "{login}");
}

#[test]
fn a_token_is_replaced_when_it_expires_or_is_refused() {
    let tokens = [token("expired", json!(0)), token("revoked", json!(null)), token("third", json!(99))];
    let (token_url, _) = serve([&tokens[..], &[token("fourth", json!(99))]].concat());
    let (url, requests) = serve([204, 401, 204, 401, 401].map(|status| answer(status, "", "")));
    let client = logging_in(&token_url);
    assert_eq!([(); 3].map(|()| client.send(&post(&url)).unwrap().status.as_u16()), [204, 204, 401]);
    assert_eq!(requests.iter().map(bearer).collect::<Vec<_>>(), ["expired", "revoked", "third", "third", "fourth"]);
    assert_eq!(client.hide("revoked, fourth, p@ss word"), "***, ***, ***");
}

#[test]
fn a_token_endpoint_that_reads_only_the_body_is_remembered() {
    let (token_url, logins) = serve([answer(401, "", ""), token("first", json!(0)), token("second", json!(0))]);
    let (url, _) = serve(vec![answer(204, "", ""); 2]);
    let client = logging_in(&token_url);
    assert_eq!([(); 2].map(|()| client.send(&post(&url)).unwrap().status.as_u16()), [204; 2]);
    let in_body = logins.iter().map(|login| login.ends_with("&client_id=shop&client_secret=p%40ss%20word"));
    assert_eq!(in_body.collect::<Vec<_>>(), [false, true, true]);
}

#[test]
fn without_a_token_nothing_is_sent() {
    let (url, requests) = serve([answer(204, "", "")]);
    for (reply, why) in [
        (answer(500, "", "no p@ss word or p%40ss%20word"), "HTTP 500 Internal Server Error: no *** or ***"),
        (answer(200, "text/html", "<p>Log in"), "the answer is not JSON with an `access_token`"),
        (token("a\nb", json!(9)), "the token has a character that HTTP forbids"),
        (String::new(), "the server closed the connection"),
    ] {
        let error = logging_in(&serve([reply]).0).send(&post(&url)).err().unwrap();
        assert_eq!((error.kind, error.reason), (ErrorKind::NotSent, format!("cannot get an OAuth token: {why}")));
    }
    assert!(requests.try_recv().is_err());
}

#[test]
fn connecting_logs_in_and_sends_no_request() {
    let (token_url, _) = serve([token("first", json!(3600)), answer(500, "", "")]);
    let (url, requests) = serve([String::new()]);
    let client = logging_in(&token_url);
    let connect = || client.connect(&url.parse().unwrap(), Duration::from_secs(60));
    connect().unwrap();
    assert_eq!(requests.recv().unwrap(), "");
    assert!(connect().unwrap_err().reason.contains("OAuth token: HTTP 500"));
}

#[test]
fn an_error_says_whether_the_request_may_have_arrived() {
    let kind = |request: &Request| plain().send(request).err().unwrap().kind;
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let brief = |url: String| Request { timeout: Duration::from_secs(1), ..post(&url) };
    assert_eq!(kind(&brief(format!("http://{address}"))), ErrorKind::TimedOut);
    assert_eq!(kind(&brief(format!("https://{address}"))), ErrorKind::NotSent);
    for reply in ["", "220 mail\r\n\r\n"] {
        assert_eq!(kind(&post(&serve([reply.to_owned()]).0)), ErrorKind::Interrupted);
    }
    let mut long = post(&format!("http://{address}"));
    long.headers.insert("msgt-file-name", "x".repeat(200_000).parse().unwrap());
    assert_eq!(kind(&long), ErrorKind::Invalid);

    drop(silent);
    let refused = plain().send(&post(&format!("http://user:hunter2@{address}"))).err().unwrap();
    assert_eq!(refused.kind, ErrorKind::NotSent);
    assert!(refused.reason.starts_with(&format!("cannot connect to {address}: ")), "{refused}");
}

#[test]
fn the_status_stands_when_the_body_is_cut() {
    let whole = answer(200, "", &"x".repeat(100));
    let (url, _) = serve([whole.clone(), answer(200, "", &"x".repeat(101)), whole[..whole.len() - 1].to_owned()]);
    let [fits, long, broken] = [(); 3].map(|()| plain().send(&post(&url)).unwrap());
    assert!(fits.incomplete.is_none() && fits.body.len() == 100);
    assert!(matches!(long.incomplete, Some(Incomplete::TooLarge)) && long.body.len() == 100);
    assert!(matches!(broken.incomplete, Some(Incomplete::Broken(_))) && broken.status == 200);
}

#[test]
fn a_login_in_the_url_is_decoded() {
    let (url, requests) = serve([answer(204, "", "")]);
    plain().send(&post(&url.replace("//", "//u:p%40ss@"))).unwrap();
    let request = requests.recv().unwrap();
    // The Base64 of `u:p@ss`.
    assert!(request.contains("\nauthorization: Basic dTpwQHNz\n") && !request.contains("%40"), "{request}");
}

/// Sends twice to a server that answers one request on each connection and hangs up on the next.
fn second_on_a_dying_connection(prepare: impl Fn(&mut Request)) -> Result<u16, ErrorKind> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().map(Result::unwrap).take(2) {
            read_request(&mut socket);
            socket.write_all(b"HTTP/1.1 204 X\r\n\r\n").unwrap();
            read_request(&mut socket);
        }
    });
    let (client, mut request) = (plain(), post(&url));
    prepare(&mut request);
    client.send(&request).unwrap();
    client.send(&request).map(|response| response.status.as_u16()).map_err(|error| error.kind)
}

#[test]
fn a_dying_connection_is_replaced_if_a_repeat_is_harmless() {
    assert_eq!(second_on_a_dying_connection(|request| request.method = Method::PUT), Ok(204));
    let with_key = |request: &mut Request| drop(request.headers.insert("idempotency-key", 1.into()));
    assert_eq!(second_on_a_dying_connection(with_key), Ok(204));
    assert_eq!(second_on_a_dying_connection(|_| ()), Err(ErrorKind::Interrupted));
}
