//! Calls the API, and holds every JSON answer to the server's own OpenAPI document.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::OnceLock;
use std::time::Duration;

use message_transform_tests::Server;
use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

#[derive(Clone)]
pub struct Client {
    url: String,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Client {
    pub fn of(server: &Server) -> Self {
        Self { url: server.url.clone(), headers: Vec::new() }
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        Self { headers: [self.headers.clone(), vec![(name.into(), value.into())]].concat(), url: self.url.clone() }
    }

    pub fn bearing(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {}", token.trim()))
    }

    pub fn document(&self) -> &'static Value {
        static DOCUMENT: OnceLock<Value> = OnceLock::new();
        DOCUMENT.get_or_init(|| {
            Self { url: self.url.clone(), headers: Vec::new() }.unchecked("GET", "/openapi.json", b"").json()
        })
    }

    pub fn unchecked(&self, method: &str, target: &str, body: &[u8]) -> Answer {
        let request = Request::builder().method(method).uri(format!("{}{target}", self.url));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(Duration::from_secs(120))).build().new_agent();
        let (head, mut body) = agent.run(request.body(body).unwrap()).unwrap().into_parts();
        Answer { status: head.status.as_u16(), headers: head.headers, text: body.read_to_string().unwrap() }
    }

    /// `line` is like `POST /v1/enqueue?queue=q`.
    #[track_caller]
    pub fn send(&self, line: &str, body: impl AsRef<[u8]>) -> Answer {
        let ((method, target), document) = (line.split_once(' ').unwrap(), self.document());
        let answer = self.unchecked(method, target, body.as_ref());
        let mut schema = match answer.status {
            200..300 => {
                operation(document, method, target)["responses"]["2XX"]["content"]["application/json"]["schema"].clone()
            }
            _ => {
                assert_eq!(answer.header("content-type"), "application/problem+json", "{line}");
                json!({"$ref": "#/components/schemas/Problem"})
            }
        };
        if schema.is_object() {
            schema["components"] = document["components"].clone();
            if let Err(error) = jsonschema::validate(&schema, &answer.json()) {
                panic!("the answer to {line} is not as documented, at {}: {error}", error.instance_path());
            }
        }
        answer
    }

    /// The JSON of an answer that must be 200.
    #[track_caller]
    pub fn ok(&self, line: &str, body: impl AsRef<[u8]>) -> Value {
        let answer = self.send(line, body);
        assert_eq!(answer.status, 200, "{line}: {}", answer.text);
        answer.json()
    }

    /// One member of each item of a listing.
    #[track_caller]
    pub fn column(&self, target: &str, member: &str) -> Value {
        let listing = self.ok(&format!("GET {target}"), "");
        let items = listing.as_object().unwrap().values().find_map(Value::as_array).unwrap();
        items.iter().map(|item| item[member].clone()).collect()
    }

    /// Leases the next message of a queue.
    #[track_caller]
    pub fn lease(&self, queue: &str) -> (String, Value) {
        let delivery = self.ok(&format!("POST /v1/dequeue?queue={queue}"), "")["deliveries"][0].take();
        (delivery["token"].as_str().expect("a message is due").to_owned(), delivery["messages"][0].clone())
    }

    /// Starts a request by hand. `rest` follows the Host header.
    pub fn begin(&self, line: &str, rest: &str) -> TcpStream {
        let mut socket = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        write!(socket, "{line} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n{rest}").unwrap();
        socket
    }
}

/// All that the server still says on a connection.
pub fn rest_of(mut socket: TcpStream) -> String {
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    text
}

/// Null if the document has no such operation.
fn operation<'a>(document: &'a Value, method: &str, target: &str) -> &'a Value {
    let parts: Vec<&str> = target.split('?').next().unwrap().split('/').collect();
    let fits = |path: &&String| {
        path.split('/').count() == parts.len()
            && path.split('/').zip(&parts).all(|(own, part)| own == *part || own.starts_with('{'))
    };
    let path = document["paths"].as_object().unwrap().keys().filter(fits).min_by_key(|path| path.contains('{'));
    path.map_or(&Value::Null, |path| &document["paths"][path][method.to_lowercase()])
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("no JSON: {}", self.text))
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Asserts a problem's status, a part of its text, and that it says rightly whether to try again.
    #[track_caller]
    pub fn refused(&self, status: u16, mention: &str) {
        assert!(self.status == status && self.text.contains(mention), "wanted {status} and `{mention}`: {}", self.text);
        assert_eq!(self.json()["retryable"], status == 503, "{}", self.text);
        assert_eq!(self.headers.contains_key("retry-after"), status == 503);
    }
}
