//! The orders, the two chains, and what those must give.

use std::sync::LazyLock;

use fastrand::Rng;
use message_transform::{RuleDefinition, Stage};
use tempfile::TempDir;

/// An order of about 1 KB, and its text after each chain, worked out apart from the engine.
pub struct Order {
    pub text: String,
    pub after_header: String,
    /// jq puts the renamed key last.
    pub after_jq_header: String,
    pub after_lines: String,
}

pub static ORDERS: LazyLock<Vec<Order>> = LazyLock::new(|| {
    let mut random = Rng::with_seed(1);
    (0..1000).map(|_| order(&mut random)).collect()
});

/// Classes and their Config, in order.
pub const HEADER_CHAIN: [(&str, &str); 5] = [
    ("std.Rename", "{fields: {number: 'order_number'}}"),
    ("std.Remove", "{paths: ['note']}"),
    ("std.Set", "{fields: {source: 'erp'}}"),
    ("std.Mask", "{paths: ['card'], keep_last: 4}"),
    ("example.LowerCase", "{paths: ['email']}"),
];

pub const LINE_CHAIN: [(&str, &str); 1] = [("example.PriceOrder", "{tax_rate: 0.19}")];

pub const JQ_HEADER: &str = r#".order_number = .number | del(.number, .note) | .source = "erp"
    | .card = "************" + .card[-4:] | .email |= ascii_downcase"#;

pub const JQ_LINES: &str = ".lines |= map(.amount = (.quantity * .price | round(2)))
    | .net = ([.lines[].amount] | add) | .tax = (.net * 0.19 | round(2)) | .total = .net + .tax";

pub fn jq_config(program: &str) -> String {
    serde_json::json!({"program": program}).to_string()
}

/// A plug-in folder with both chains' classes, for an engine that links none in.
pub fn libraries() -> TempDir {
    message_transform_tests::plugins(&["message-transform-standard-cdylib", "order-pricing"])
}

pub fn header_rules(stage: Stage) -> impl Iterator<Item = RuleDefinition> {
    (0..)
        .zip(HEADER_CHAIN)
        .map(move |(at, (class, config))| RuleDefinition::new(class, stage).config(config).precedence(at))
}

/// The first `count` orders, starting over as needed.
pub fn orders(count: usize) -> impl Iterator<Item = &'static Order> + Clone {
    ORDERS.iter().cycle().take(count)
}

fn money(cents: u64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

fn order(random: &mut Rng) -> Order {
    const WORDS: [&str; 8] = ["Steel", "Hex", "Bracket", "Washer", "Coupling", "Zinc", "Flange", "M8"];
    let words = |random: &mut Rng, count| (0..count).map(|_| WORDS[random.usize(..8)]).collect::<Vec<_>>().join(" ");
    let (mut lines, mut priced, mut net) = (Vec::new(), Vec::new(), 0);
    for number in 1..=8 {
        let (sku, count) = (random.u32(10_000..9_999_999), random.usize(2..5));
        let (description, quantity, price) = (words(random, count), random.u64(1..500), random.u64(5..200_000));
        let unit = ["EA", "KG", "BOX"][random.usize(..3)];
        let fields = format!(
            r#""line":{number},"sku":"SKU-{sku}","description":"{description}","quantity":{quantity},"unit":"{unit}","price":{}"#,
            money(price)
        );
        lines.push(format!("{{{fields}}}"));
        priced.push(format!(r#"{{{fields},"amount":{}}}"#, money(quantity * price)));
        net += quantity * price;
    }
    let (number, customer, note) = (random.u32(1000..9_999_999), words(random, 3), words(random, 5));
    let (email, card) =
        (format!("Buyer{}@Example.COM", random.u32(..99_999)), random.u64(4 * 10_u64.pow(15)..5 * 10_u64.pow(15)));
    let head =
        format!(r#""number":"PO-{number}","customer":"{customer}","email":"{email}","card":"{card}","note":"{note}""#);
    let (lines, priced, tax) = (lines.join(","), priced.join(","), (net * 19 + 50) / 100);
    let hidden = format!(
        r#""customer":"{customer}","email":"{}","card":"************{:04}""#,
        email.to_lowercase(),
        card % 10_000
    );
    Order {
        text: format!(r#"{{{head},"lines":[{lines}]}}"#),
        after_header: format!(r#"{{"order_number":"PO-{number}",{hidden},"lines":[{lines}],"source":"erp"}}"#),
        after_jq_header: format!(r#"{{{hidden},"lines":[{lines}],"order_number":"PO-{number}","source":"erp"}}"#),
        after_lines: format!(
            r#"{{{head},"lines":[{priced}],"net":{},"tax":{},"total":{}}}"#,
            money(net),
            money(tax),
            money(net + tax)
        ),
    }
}
