//! What becomes of a message.

use message_transform::testing::Harness;
use message_transform_api::Severity;

use super::{found, schema, warning_rule};
use crate::testing::{assert_config_refused, assert_fails, rule, utf16};

const RULES: &str = "<pattern><rule context='u:order'><assert id='R-1' flag='fatal' test='@id'>An id is needed.</assert>\
                     </rule><rule context='u:line[xs:integer(@qty) > 0]'>\
                     <assert id='W-1' flag='warning' test='xs:decimal(@price) > 0'>It is free.</assert></rule></pattern>";

fn checking(options: &str) -> Harness {
    rule("ValidateXml", &format!("{{schematron: ['r.sch'], {options}}}")).resource("r.sch", schema(RULES))
}

fn order(attributes: &str, content: &str) -> String {
    format!("<order xmlns='urn:u' {attributes}>{content}</order>")
}

const FREE: &str = "<line qty='1' price='0'/>";

#[test]
fn a_warning_adds_its_status_and_the_message_goes_on() {
    for chain in [checking(""), checking("port: 'bad'").ports("{bad: 'errors'}")] {
        let run = chain.run(order("id='1'", FREE)).unwrap();
        assert_eq!(run.texts(), [order("id='1'", FREE)]);
        let [status] = &run.outputs[0].envelope.statuses[..] else { panic!() };
        assert_eq!((status.severity, &*status.code), (Severity::Warning, "W-1"));
        assert_eq!(status.parameters, ["warning", "/order/line", "1"]);
    }
}

#[test]
fn an_error_fails_the_message_or_sends_it_to_the_port() {
    let reason = "R-1 (fatal) line 1, /order: An id is needed.; W-1 (warning) line 1, /order/line: It is free.";
    assert_fails(&checking(""), order("", FREE), reason);
    let run = checking("port: 'bad'").ports("{bad: 'errors'}").run(order("", FREE)).unwrap();
    assert_eq!(run.port("bad"), [order("", FREE)]);
    let severities: Vec<_> = run.outputs[0].envelope.statuses.iter().map(|status| status.severity).collect();
    assert_eq!(severities, [Severity::Error, Severity::Warning]);
}

#[test]
fn what_cannot_be_evaluated_is_an_error_whatever_its_flag() {
    let reason = "W-1 (error) line 1, /order/line: cannot be evaluated: \"1,50\" is not an xs:decimal";
    assert_fails(&checking(""), order("id='1'", "<line qty='1' price='1,50'/>"), reason);
}

#[test]
fn a_context_that_fails_on_one_node_warns_and_still_applies_to_the_others() {
    let found = found(&checking(""), order("id='1'", &format!("<line qty='many'/>{FREE}")));
    let undecided = "NOT_MATCHED line 1, /order/line[1]: the context of W-1 cannot be evaluated, and so does not match: \
                     \"many\" is not an xs:integer";
    assert_eq!(found, [undecided, "W-1 line 1, /order/line[2]: It is free."]);
}

#[test]
fn many_warnings_do_not_hide_an_error() {
    let document = order("id='1'", &(FREE.repeat(150) + "<line qty='1' price='x'/>"));
    assert_fails(&checking(""), &document, "/order/line[151]: cannot be evaluated");
    let found = found(&warning_rule(RULES), &document);
    assert_eq!((found.len(), &*found[101]), (102, "TOO_MANY only the first 100 warnings are listed"));
}

#[test]
fn a_document_of_another_kind_does_not_pass() {
    assert_fails(
        &checking(""),
        "<order id='1'/>",
        "not for a root order in the namespace \"\", but for one in \"urn:u\"",
    );
    assert_fails(&checking(""), "<invoice xmlns='urn:other'/>", "OTHER_DOCUMENT");
    assert_fails(&checking(""), "<ordre xmlns='urn:u'/>", "OTHER_DOCUMENT");
}

#[test]
fn where_the_rules_name_roots_no_other_passes() {
    let chain = warning_rule(
        "<pattern><rule context='/u:order/u:line | /(u:offer | *:quote) | /*/u:note | u:line | *'>\
         <assert test='1'/></rule></pattern>",
    );
    for (root, passes) in [("order", true), ("offer", true), ("quote", true), ("Order", false), ("line", false)] {
        let found = found(&chain, format!("<{root} xmlns='urn:u'><note/></{root}>"));
        assert_eq!(found.iter().any(|status| status.starts_with("OTHER_DOCUMENT")), !passes, "{root}");
    }
}

#[test]
fn warnings_are_logged_in_one_line() {
    let run = checking("").run(order("id='1'", &FREE.repeat(3))).unwrap();
    let [line] = &run.log[..] else { panic!("{:?}", run.log) };
    assert_eq!(line.text, "W-1 (warning) line 1, /order/line[1]: It is free.; and 2 more: W-1");
}

#[test]
fn what_is_not_well_formed_does_not_pass() {
    for (document, reason) in [
        ("", "there is no root element"),
        ("{}", "outside the root element"),
        ("<a>", "<a> is never closed"),
        ("<a/><a/>", "second root"),
        ("<p:a/>", "the prefix of p:a is not declared"),
        ("<a xmlns:p='u' xmlns:q='u' p:x='1' q:x='2'/>", "q:x is repeated"),
        ("<a xmlns:p='u' xmlns:p='u'/>", "xmlns:p is repeated"),
        ("<a x='<'/>", "a plain < is written"),
        ("<a><!-- a -- b --></a>", "comment"),
        ("<a>R&D</a>", "a plain & is written"),
        ("\n<?xml version='1.0'?><a/>", "nothing may come before <?xml"),
        ("<!DOCTYPE a [<!ENTITY e SYSTEM 'e.txt'>]><a>&e;</a>", "external entity"),
        (&format!("<a xmlns='{}'/>", "n".repeat(1001)), "a namespace is over the limit"),
        (&"<a>".repeat(10_000), "nested more than"),
    ] {
        assert_fails(&checking(""), document, reason);
    }
}

#[test]
fn the_encoding_and_the_prefixes_do_not_matter() {
    let chain = warning_rule("<pattern><rule context='u:a'><assert test=\". = 'ü&#10;'\"/></rule></pattern>");
    for document in [
        "\u{feff}<a xmlns='urn:u'>ü\r\n</a>".into(),
        utf16("\u{feff}<?xml version='1.0' encoding='UTF-16'?><p:a xmlns:p='urn:u'>ü\n</p:a>"),
        b"<?xml version='1.0' encoding='ISO-8859-1'?><a xmlns='urn:u'>\xfc\r</a>".to_vec(),
    ] {
        assert_eq!(found(&chain, document), [""; 0]);
    }
    assert_eq!(found(&chain, "<a xmlns='urn:u'>u\n</a>").len(), 1);
}

#[test]
fn a_wrong_rule_is_refused() {
    for (config, reason) in [
        ("{}", "give `xsd`, `schematron` or both"),
        ("{schematron: ['missing.sch']}", "missing.sch"),
        ("{xsd: 'missing'}", "missing"),
        ("{xsd: 'a', port: 'bad', warn: true}", "not both"),
        ("{xsd: 'a', port: 'bad'}", "port `bad` is unbound"),
    ] {
        assert_config_refused("ValidateXml", config, reason);
    }
}
