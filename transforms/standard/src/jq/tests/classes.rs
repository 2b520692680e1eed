use message_transform::NewMessage;

use super::*;
use crate::testing::{apply, assert_config_refused};

#[test]
fn a_program_sees_the_envelope() {
    let message = NewMessage::new("inbox", "\u{feff}{}").sender("acme").inbound_interface("Order", "1.0");
    let run =
        jq("{$message} | .message | [.sender, .keys.inbound_interface_version] | debug").run_message(message).unwrap();
    assert_eq!(run.texts(), [r#"["acme","1.0"]"#]);
    assert_eq!(run.log[0].text, r#"debug: ["acme","1.0"]"#);
}

#[test]
fn a_program_takes_edits_text_or_nothing() {
    let edited = rule("Set", "{fields: {b: 1.50}}").rule("std.Jq", &config(".a + .b"));
    assert_eq!(edited.run(r#"{"a":0,"a":1}"#).unwrap().texts(), ["2.50"]);
    assert_eq!(apply("Jq", r#"{program: 'split(";")[], 1', input: 'text', raw: true}"#, "a;b"), "a\nb\n1");
    assert_fails(&jq("."), "a;b", "`input`");
    assert_fails(&jq("."), "[1e999999]", "more than 5000 digits");
    assert_fails(&jq(".").max_depth(2), "[[[]]]", "2");
    assert_fails(&rule("Jq", "{program: '.', input: 'text'}"), [0xff], "not UTF-8");
}

#[test]
fn a_message_that_fails_halfway_goes_to_the_error_port_whole() {
    let run = jq(".[] | 1 / .").ports("{error: 'bad'}").run("[1, 2, 0]").unwrap();
    assert_eq!((run.texts().len(), run.port("error")), (0, vec!["[1, 2, 0]".to_owned()]));
}

#[test]
fn endless_or_exploding_output_stops_at_the_limit() {
    for program in [r#"repeat("")"#, "reduce range(60) as $_ (0; [., .])"] {
        let chain = rule("Jq", &format!("{{program: '{program}', raw: true}}")).max_payload(1000);
        assert_fails(&chain, "0", "over the payload limit");
    }
}

#[test]
fn a_condition_is_one_boolean() {
    assert_eq!(apply("Filter", "{keep: '.absent'}", "{}"), "");
    assert_eq!(apply("Filter", "{keep: '.[] > 1'}", "[]"), "");
    assert_fails(&rule("Filter", "{keep: '.[] > 1'}"), "[1,2]", "`any` or `all`");
}

#[test]
fn routes_choose_ports() {
    let ports = |options: &str, input: &str| {
        let chain = rule("Route", &format!("{{routes: {{big: '. > 9', odd: '. % 2 == 1'}}, {options}}}"));
        let run = chain.ports("{big: 'a', odd: 'b', rest: 'c'}").run(input).unwrap();
        run.outputs.iter().map(|output| output.port.as_deref().unwrap_or("on")).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(ports("", "11"), "big");
    assert_eq!(ports("", "2"), "on");
    assert_eq!(ports("all: true, otherwise: 'rest'", "11"), "big odd");
    assert_eq!(ports("otherwise: 'rest'", "2"), "rest");
    assert_eq!(ports("copy: true", "3"), "odd on");
    assert_config_refused("Route", "{routes: {big: 'true'}}", "port `big` is unbound");
    assert_config_refused("Route", "{routes: {big: '. >'}}", "routes.big: line 1, column 4: expected term");
}

#[test]
fn another_count_of_results_than_expected_fails_the_message_whole() {
    let expecting = |count: &str| rule("Jq", &format!("{{program: '.[]', expect: '{count}'}}"));
    for (count, input, results) in [("any", "[]", 0), ("one", "[1]", 1), ("some", "[1]", 1), ("some", "[1,2]", 2)] {
        assert_eq!(expecting(count).run(input).unwrap().texts().len(), results);
    }
    assert_fails(&expecting("one"), "[]", "no result, but `expect` is `one`");
    assert_fails(&expecting("some"), "[]", "no result, but `expect` is `some`");
    let run = expecting("one").ports("{error: 'bad'}").run("[1,2]").unwrap();
    assert_eq!((run.texts().len(), run.port("error")), (0, vec!["[1,2]".to_owned()]));
    assert_config_refused("Jq", "{program: '.', expect: 'two'}", "some");
}

#[test]
fn a_value_that_can_be_empty_gets_a_warning() {
    let warnings = |program: &str, options: &str| {
        let chain =
            rule("Jq", &format!("{{program: {}, {options}}}", Json::from(format!("if . then . else {program} end"))));
        chain.run("0").unwrap().log.into_iter().map(|line| line.text).collect::<Vec<_>>()
    };
    for (program, place, cause, loses_all) in [
        (".dept = first(.refs[])", "the assignment to `.dept`", "[]", true),
        (".a.n += (.n | tonumber?)", "the assignment to `.n`", "?", true),
        ("{a: {b: (.b | select(. > 1))}}", "the member `b`", "select", true),
        (r#"{a: "PO \(.id | capture("(?<n>x)").n)"}"#, "the member `a`", "capture", true),
        ("def code: .codes[]; .[0] = code", "an assignment", "[]", true),
        (".lines |= map(.dept = .refs[])", "the assignment to `.dept`", "[]", false),
        (".lines[] | {dept: (.dept | values)}", "the member `dept`", "values", false),
    ] {
        let [warning] = &warnings(program, "")[..] else { panic!("{program}") };
        assert!(warning.starts_with(&format!("{place} can get no value because of `{cause}`")), "{warning}");
        assert!(warning.contains("`expect"), "{warning}");
        assert_eq!(warnings(program, "expect: 'some'").is_empty(), loses_all, "{program}");
        assert_eq!(warnings(program, "expect: 'any'"), [""; 0]);
    }
    for program in [
        ".dept = (first(.refs[]) // null)",
        ".dept = first(.refs[], null)",
        "select(.urgent) | .lines[] | {sku, net: .price}",
        ".lines[].net = 1 | .lines[] |= select(.qty > 0)",
        "{all: [.a[]], sum: add(.a[]), any: any(.a[]; .), n: (reduce .a[] as $n (0; . + $n)), b: map(values)}",
        ".n = (try tonumber catch 0)",
    ] {
        assert_eq!(warnings(program, ""), [""; 0], "{program}");
    }
}

#[test]
fn a_variable_or_a_path_that_can_get_no_value_warns() {
    for (program, warnings) in [
        ("first(.refs[]) as $r | {d: $r}", 1),
        ("(.refs[] | select(.q == 1)) as $r | .dept = $r.v", 1),
        ("setpath([1]; first(.refs[]))", 1),
        (".refs[] as $r | .ref = $r", 0),
    ] {
        let run = crate::testing::rule("Jq", &format!("{{program: '{program}'}}")).run(r#"{"refs":[]}"#).unwrap();
        assert_eq!(run.log.iter().filter(|line| line.text.contains("can get no value")).count(), warnings, "{program}");
    }
}
