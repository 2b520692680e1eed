use message_transform::testing::Harness;
use message_transform::{NewMessage, Service};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::testing::{assert_config_refused, assert_fails, rule, statuses};

struct Erp(TempDir);

impl Erp {
    fn new() -> Self {
        let erp = Self(TempDir::new().unwrap());
        let tables = "CREATE TABLE article (sku, name, price); CREATE TABLE booking (key UNIQUE, po, sku, note);
            INSERT INTO article VALUES ('A', 'Bolt', '0.10'), ('B', 'Nut', '0.05'), ('B', 'Nut', '0.06');";
        erp.open().execute_batch(tables).unwrap();
        erp
    }

    fn open(&self) -> Connection {
        Connection::open(self.0.path().join("erp.db")).unwrap()
    }

    fn rule(&self, class: &str, options: &str) -> Harness {
        let service = Service::sqlite(self.0.path().join("erp.db"))
            .function("name", "SELECT name FROM article WHERE sku = :code")
            .function("article", "SELECT name, price FROM article WHERE sku = :sku")
            .function("clash", "INSERT INTO booking (key) VALUES (:code), (:code)")
            .function("draw", "SELECT random() WHERE :code IS NOT NULL")
            .function("book", "INSERT OR IGNORE INTO booking VALUES (:key, :po, :sku, :note)");
        rule(class, &format!("{{service: 'erp', {options}}}")).service("erp", service)
    }

    fn bookings(&self) -> String {
        let query = "SELECT ifnull(group_concat(po || sku || ifnull(note, '-'), ' '), '') FROM booking";
        self.open().query_row(query, [], |row| row.get(0)).unwrap()
    }
}

#[test]
fn a_lookup_gives_the_only_column_or_the_row() {
    let erp = Erp::new();
    let names = erp.rule("Lookup", "function: 'name', paths: ['[*]'], miss: 'warn'");
    let run = names.run(r#"["A",null,"Z"]"#).unwrap();
    assert_eq!(run.texts(), [r#"["Bolt",null,"Z"]"#]);
    assert_eq!(run.outputs[0].envelope.statuses[0].text, r#"[2]: "Z" has no entry"#);
    assert_fails(&names, r#"["B"]"#, r#"[0]: "B" has 2 entries"#);
    assert_fails(&names, "[{}]", "[0]: an object is not a string");

    let rows = erp.rule("Lookup", "function: 'article', parameter: 'sku', paths: ['sku'], into: 'article'");
    assert_eq!(
        rows.run(r#"{"sku":"A"}"#).unwrap().texts(),
        [r#"{"sku":"A","article":{"name":"Bolt","price":"0.10"}}"#]
    );
}

#[test]
fn a_lookup_remembers_for_one_stream_only() {
    let erp = Erp::new();
    let chain = erp.rule("Lookup", "function: 'draw', paths: ['[*]']");
    let draw = || serde_json::from_str::<[i64; 3]>(&chain.run("[1,2,1]").unwrap().texts()[0]).unwrap();
    let (first, second) = (draw(), draw());
    assert!(first[0] == first[2] && first[0] != first[1] && first[0] != second[0]);
}

#[test]
fn a_lookup_leaves_no_duplicate_key_untranslated() {
    let run = rule("Lookup", "{paths: ['a'], table: {x: 1}}").run(r#"{"a":"y","a":"x"}"#).unwrap();
    assert_eq!(run.texts(), [r#"{"a":1}"#]);
}

#[test]
fn two_codes_cannot_share_the_key_of_their_values() {
    assert_config_refused(
        "Lookup",
        "{paths: ['a.x', 'b.x', 'a.y'], into: 'z', table: {}}",
        "`a.x` and `a.y` would share",
    );
}

#[test]
fn calls_that_are_skipped_for_the_shape_of_the_lines_are_remarked_on() {
    let erp = Erp::new();
    let run = erp.rule("Call", BOOK).run(r#"{"po":"7","lines":{"sku":"A"}}"#).unwrap();
    assert!(statuses(&run)[0].contains("lines is no array"));
}

const BOOK: &str = "function: 'book', each: 'lines[*]', carry: {po: 'po'}, optional: ['note'], idempotency_key: 'key'";
const ORDER: &str = r#"{"po":"7","lines":[{"sku":"A","note":"!","key":1},{"sku":"B","key":1}]}"#;

#[test]
fn calls_commit_with_the_stream_and_repeat_their_keys() {
    let erp = Erp::new();
    assert_fails(&erp.rule("Call", BOOK).rule("std.Fail", "{message: 'later'}"), ORDER, "later");
    assert_eq!(erp.bookings(), "");
    for _ in 0..2 {
        let run = erp.rule("Call", BOOK).run_message(NewMessage::new("q", ORDER).id("PO7")).unwrap();
        assert_eq!((run.texts(), erp.bookings()), (vec![ORDER.to_owned()], "7A! 7B-".to_owned()));
    }
}

#[test]
fn a_call_checks_how_many_rows_it_gets() {
    let erp = Erp::new();
    let chain =
        |rows| erp.rule("Call", &format!("function: 'name', parameters: {{code: 'a'}}, into: 'b', expect: '{rows}'"));
    assert_eq!(chain("any").run(r#"{"a":"A"}"#).unwrap().texts(), [r#"{"a":"A","b":[{"name":"Bolt"}]}"#]);
    assert_eq!(chain("one").run(r#"{"a":"A"}"#).unwrap().texts(), [r#"{"a":"A","b":{"name":"Bolt"}}"#]);
    assert_eq!(chain("at_most_one").run(r#"{"a":"Z"}"#).unwrap().texts(), [r#"{"a":"Z","b":null}"#]);
    assert_fails(&chain("one"), r#"{"a":"Z"}"#, r#"looking up code = "Z": `name` gave 0 rows"#);
    assert_fails(&chain("at_most_one"), r#"{"a":"B"}"#, "gave 2 rows");
}

#[test]
fn a_lookup_that_fails_names_the_code_but_no_fixed_value() {
    let erp = Erp::new();
    assert_fails(&erp.rule("Lookup", "function: 'clash', paths: ['a']"), r#"{"a":"Z"}"#, r#"a: looking up "Z": "#);
    let options = "function: 'article', each: 'lines[*]', carry: {po: 'po'}, values: {token: 'secret'}, expect: 'one'";
    let order = r#"{"po":7,"lines":[{"sku":"A"},{"sku":"Z"}]}"#;
    assert_fails(&erp.rule("Call", options), order, r#"lines[1]: looking up sku = "Z", po = 7: `article` gave 0 rows"#);
}
