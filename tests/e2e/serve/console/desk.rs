//! What a case works with: a browser at a server, and a colleague who uses the API.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use message_transform_tests::{PostgresDatabase, Server, Site};
use serde_json::{Value, json};

use super::browser::Browser;
use crate::cli::{add_rule, words};
use crate::serve::Client;

pub const ORDER: &str = r#"{"number": "PO-1041", "card": "4111111111111111", "net": 1249.505, "lines": [{"sku": "M8-40", "quantity": 300, "price": 4.10}]}"#;

pub type Case = fn(&mut Desk, &mut Browser);

pub struct Desk {
    pub client: Client,
    /// The browser's is the first, and the client's the last.
    pub servers: Vec<Server>,
    pub site: Site,
    /// For the browser to sign in with.
    token: Option<String>,
    _database: Option<PostgresDatabase>,
}

/// Runs every case, each at a desk of its own, even if one fails.
pub fn run(new_desk: fn() -> Desk, cases: &[Case]) {
    let mut browser = Browser::launch();
    let mut fails = |case: &&Case| catch_unwind(AssertUnwindSafe(|| case(&mut new_desk(), &mut browser))).is_err();
    assert_eq!(cases.iter().filter(|case| fails(case)).count(), 0, "the failures are above");
}

impl Desk {
    /// One server on SQLite, without tokens.
    pub fn local() -> Self {
        let site = Site::new(&[]);
        let server = Server::start(&site);
        Self { client: Client::of(&server), servers: vec![server], site, token: None, _database: None }
    }

    /// Two nodes on PostgreSQL. The browser reaches one through HTTPS, and the colleague the other.
    pub fn cluster() -> Self {
        let (site, database) = (Site::new(&[]), PostgresDatabase::create());
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.pem \
            -subj /CN=msgt";
        assert!(
            Command::new("openssl").args(words(request)).current_dir(site.path("")).output().unwrap().status.success()
        );
        let db = format!("db = '{}'\n", database.url());
        site.write("msgt.toml", format!("{db}[serve]\ntls_certificate = 'tls.pem'\ntls_key = 'tls.key'"));
        let [own, colleagues] =
            ["olga", "colleague"].map(|name| site.run(&["tokens", "create", name, "--role", "admin"], ""));
        let secure = Server::start(&site);
        assert!(secure.url.starts_with("https://"));
        site.write("msgt.toml", db);
        let plain = Server::start(&site);
        let client = Client::of(&plain).bearing(&colleagues);
        Self { client, servers: vec![secure, plain], site, token: Some(own), _database: Some(database) }
    }

    pub fn restart(&mut self, settings: &str) {
        self.servers.clear();
        self.site.write("msgt.toml", settings);
        self.servers.push(Server::start(&self.site));
        self.client = Client::of(&self.servers[0]);
    }

    /// Makes a token, which the browser then signs in with.
    pub fn use_token(&mut self, name: &str, flags: &str) -> String {
        let token = self.site.run(&[&["tokens", "create", name], &words(flags)[..]].concat(), "");
        self.token.insert(token.trim().to_owned()).clone()
    }

    /// Loads a page of the console, and waits until it shows `text`.
    #[track_caller]
    pub fn open(&self, browser: &mut Browser, page: &str, text: &str) {
        browser.open(&format!("{}/#/{page}", self.servers[0].url));
        if let Some(token) = &self.token {
            sign_in(browser, token);
        }
        browser.sees(text);
    }

    /// Gives the new rule. Its stage is Enqueue unless `more` says otherwise.
    pub fn rule(&self, class: &str, config: &str, more: Value) -> Value {
        let mut rule = json!({"transform_class": class, "transform_on": "Enqueue", "config": config});
        rule.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.client.ok("POST /v1/rules", rule.to_string())
    }

    /// Gives the submission's id, whether it was queued or refused.
    pub fn enqueue(&self, query: &str, payload: impl AsRef<[u8]>) -> i64 {
        self.client.send(&format!("POST /v1/enqueue?{query}"), payload).json()["submission"].as_i64().unwrap()
    }

    /// Ends the next messages of a queue with a verdict such as `fail?reason=no&`.
    pub fn settle(&self, queue: &str, verdict: &str, count: usize) {
        (0..count)
            .for_each(|_| _ = self.client.ok(&format!("POST /v1/{verdict}token={}", self.client.lease(queue).0), ""));
    }

    /// The payloads that a consumer of the queue gets.
    pub fn drain(&self, queue: &str) -> Vec<String> {
        self.site.run(&["dequeue", queue, "--all"], "").lines().map(str::to_owned).collect()
    }

    /// A working day: some rules, a backlog, failures, and the refused submission 34.
    pub fn trade(&self) {
        let orders = "--on Enqueue --inbound-interface Order --precedence";
        add_rule(&self.site, &format!("std.Round {orders} 10"), "{paths: ['net'], places: 2}");
        add_rule(&self.site, &format!("std.Mask {orders} 20"), "{paths: ['card'], keep_last: 4}");
        add_rule(&self.site, &format!("std.Set {orders} 30 --inbound-interface-version 1"), "{fields: {legacy: true}}");
        add_rule(&self.site, "std.Rename --on Dequeue --inbound-interface Order", "{fields: {number: 'order_number'}}");
        self.client.ok("PATCH /v1/rules/2", r#"{"description": "Card numbers never reach the ERP"}"#);
        let enqueue = "POST /v1/enqueue/batch?sender=acme&inbound_interface=Order&inbound_interface_version=1.0";
        for (queue, ids) in [("inbox/Orders", 1041..1065), ("outbox/Invoices", 2001..2010)] {
            let messages: Vec<_> = ids.map(|id| json!({"payload": ORDER, "id": format!("PO-{id}")})).collect();
            self.client.ok(&format!("{enqueue}&queue={queue}"), json!({"messages": messages}).to_string());
        }
        for reason in ["The+ERP+has+no+article+M8-40", "The+ERP+has+no+article+M6-25", "Credit+limit+exceeded"] {
            self.settle("inbox/Orders", &format!("fail?reason={reason}&"), 1);
        }
        self.settle("inbox/Orders", "ack?", 13);
        self.enqueue("queue=inbox/Orders&inbound_interface=Order&sender=globex&id=7731", "{\r\n\"net\": \"n/a\"\r\n}");
    }
}

#[track_caller]
pub fn sign_in(browser: &mut Browser, token: &str) {
    browser.fill("token", token.trim());
    browser.press("Enter");
}
