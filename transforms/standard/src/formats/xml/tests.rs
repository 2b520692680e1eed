use proptest::prelude::*;

use crate::formats::testing::*;

const READ: &str = "XmlToJson";
const WRITE: &str = "JsonToXml";

fn there_and_back(xml: &str) -> String {
    text(WRITE, "{declaration: false}", text(READ, "{}", xml))
}

#[test]
fn documents_as_they_are_saved_read_alike() {
    let files: [&[u8]; 7] = [
        "<po><to>Köln</to></po>".as_bytes(),
        "\u{feff}<?xml version='1.0'?>\r\n<!-- x -->\r\n<po>\r\n\t<to>Köln</to>\r\n</po>\r\n".as_bytes(),
        b"\n<?xml version='1.0' encoding='ISO-8859-1'?><po><to>K\xf6ln</to></po>",
        &utf16("\u{feff}<?xml version='1.0' encoding='UTF-16'?><po><to>Köln</to></po>"),
        b"<po><to>K&#xF6;<![CDATA[l]]><!-- x -->n</to></po>",
        b"<!DOCTYPE po [<!ENTITY o '&#246;'> <!-- <!ENTITY k 'no'> --> <!ENTITY k \"K&o;ln\">]><po><to>&k;</to></po>",
        "<!DOCTYPE po SYSTEM 'po.dtd'><po><to>Köln</to></po>".as_bytes(),
    ];
    for file in files {
        assert_eq!(text(READ, "{}", file), r#"{"po":{"to":"Köln"}}"#, "{}", file.escape_ascii());
    }
}

#[test]
fn broken_documents_fail_naming_the_line() {
    let files: [(&[u8], &str); 12] = [
        (b"", "no root element"),
        (b"<a>\n<b>", "line 2: <b> is never closed"),
        (b"<a>\n</b>", "line 2: not XML: expected `</a>`, but `</b>` was found"),
        (b"<a/>\n<b/>", "line 2: <b> is a second root"),
        (b"<a/>more", "outside the root"),
        (b"<a>\nR & D</a>", "line 2: not XML: a plain & is written &amp;"),
        (b"<a>\n&nbsp;</a>", "line 2: the entity &nbsp; is not declared"),
        (b"<a b='1' b='2'/>", "in <a>"),
        (b"<a>&#1;</a>", "no character that XML allows"),
        (b"<a>\nK\xf6ln</a>", "line 2: the bytes are not UTF-8; set `encoding`"),
        (b"<?xml version='1.0' encoding='UTF-16'?><a/>", "set `encoding`"),
        (&b"<a>".repeat(100_000), "nested more than 120 deep"),
    ];
    for (file, mention) in files {
        assert_fails(&rule(READ, "{}"), file, mention);
    }
}

#[test]
fn entities_are_bounded_and_never_external() {
    let levels = |seed: &str| {
        let level = |number: u32| format!("<!ENTITY e{number} '{}'>", format!("&e{};", number - 1).repeat(10));
        format!("<!DOCTYPE a [<!ENTITY e0 '{seed}'>{}]>", (1..=12).map(level).collect::<String>())
    };
    let wide = format!("<!DOCTYPE a [<!ENTITY e '{}'>]><a>{}</a>", "x".repeat(10_000), "&e;".repeat(10_000));
    let circular = "<!DOCTYPE a [<!ENTITY e '&e;'>]><a>&e;</a>".to_owned();
    for file in [levels("x") + "<a>&e12;</a>", levels("") + "<a b='&e12;'/>", wide, circular] {
        assert_fails(&rule(READ, "{}"), file, "entity expansion is limited");
    }
    assert_fails(&rule(READ, "{}"), "<!DOCTYPE a [<!ENTITY e SYSTEM 'other.txt'>]><a>&e;</a>", "external entity");
}

#[test]
fn order_prefixes_and_spaces_survive() {
    for xml in [
        "<a><b>1</b><c>2</c><b>3</b></a>",
        "<p>one <b>two</b> <i>three</i></p>",
        r#"<x:a xmlns:x="urn:x" xmlns="urn:y"><x:b x:c="1&#10;2"> 007 </x:b></x:a>"#,
        r#"<a xml:space="preserve"> <b/> </a>"#,
        r#"<a xsi:type=" b:c "/>"#,
    ] {
        assert_eq!(there_and_back(xml), xml);
    }
    assert_eq!(text(READ, "{regroup: true}", "<a><b>1</b><c/><b>3</b></a>"), r#"{"a":{"b":["1","3"],"c":""}}"#);
}

#[test]
fn what_xml_cannot_hold_fails_naming_the_path() {
    for (document, mention) in [
        (r#"{"a":1,"b":2}"#, "set `root`"),
        (r#"{"a":{"b":[1,{"c d":2}]}}"#, r#"a.b[1]"#),
        (r#"{"a":{"@x=\"1\" y":2}}"#, "is no XML name"),
        (r#"{"a":{"b":[[1]]}}"#, "a.b[0]: an array within an array"),
        (r#"{"a":"\u0000"}"#, "a: XML does not allow"),
    ] {
        assert_fails(&rule(WRITE, "{}"), document, mention);
    }
}

#[test]
fn an_entity_is_decoded_where_it_is_declared_and_again_where_it_is_used() {
    let document =
        |value: &str| format!("<!DOCTYPE a [<?pi don't?><!ENTITY e '{value}'><!ENTITY e 'later'>]><a b='&e;'>&e;</a>");
    for (value, in_attribute, in_text) in [
        ("&#38;#38;", "&", "&"),
        ("&#38;#38;#38;", "&#38;", "&#38;"),
        ("&#38;amp; &amp;amp;", "& &amp;", "& &amp;"),
        ("&#x26;#60;&lt;", "<<", "<<"),
        ("1\r\n2&#9;3&#38;#9;", r"1 2 3\t", r"1\n2\t3\t"),
    ] {
        let wanted = format!(r##"{{"a":{{"@b":"{in_attribute}","#text":"{in_text}"}}}}"##);
        assert_eq!(text(READ, "{}", document(value)), wanted, "{value}");
    }
    assert_fails(&rule(READ, "{}"), document("&#60;b/>"), "holds markup");
    assert_fails(&rule(READ, "{}"), document("R&#38;D"), "a plain & is written &amp;");
}

const NAMESPACES: &str = "namespaces: {po: 'urn:po', u: 'urn:units'}";

#[test]
fn listed_namespaces_get_their_prefixes_whatever_the_sender_chose() {
    let config = format!("{{{NAMESPACES}, lists: ['po:line']}}");
    let wanted = r#"{"po:po":{"@xmlns:po":"urn:po","@xmlns:u":"urn:units","po:line":[{"@no":"1","@u:kg":"2"}]}}"#;
    for xml in [
        r#"<po:po xmlns:po="urn:po" xmlns:u="urn:units"><po:line no="1" u:kg="2"/></po:po>"#,
        r#"<u:po xmlns:po="urn:units" xmlns:u="urn:po"><u:line no="1" po:kg="2"/></u:po>"#,
        r#"<po xmlns="urn:p&#111;" xmlns:a="urn:units"><line no="1" a:kg="2"/></po>"#,
        r#"<a:po xmlns:a="urn:po" xmlns:b="urn:po" xmlns:c="urn:units"><b:line no="1" c:kg="2"/></a:po>"#,
    ] {
        let run = rule(READ, &config).run(xml).unwrap();
        assert_eq!((run.texts(), statuses(&run)), (vec![wanted.to_owned()], vec![]), "{xml}");
    }
    let xml = r#"<all><a:po xmlns:a="urn:po"><a:n>1</a:n></a:po><po xmlns="urn:po"><n>2</n></po></all>"#;
    assert_eq!(text("XmlToCsv", &format!("{{{NAMESPACES}}}"), xml), "po:n\n1\n2\n");
    assert_eq!(text("XmlToCsv", "{namespaces: {'': 'urn:po'}, record: 'po'}", xml), "n\n1\n2\n");
}

#[test]
fn a_declaration_holds_only_within_its_element() {
    let xml = r#"<a:po xmlns:a="urn:po"><a:x xmlns:a="urn:other"><a:y/></a:x><a:z xsi:type="a:Box"/></a:po>"#;
    let wanted = r#"<po:po xmlns:po="urn:po"><a:x xmlns:a="urn:other"><a:y/></a:x><po:z xsi:type="po:Box"/></po:po>"#;
    let read = text(READ, &format!("{{{NAMESPACES}}}"), xml);
    assert_eq!(text(WRITE, "{declaration: false}", read), wanted);
}

#[test]
fn names_that_namespaces_would_confuse_are_refused() {
    let chain = rule(READ, &format!("{{{NAMESPACES}}}"));
    assert_fails(&chain, r#"<po:po xmlns:po="urn:po:2"/>"#, r#"gives the prefix 'po' to "urn:po:2""#);
    assert_fails(&rule(READ, "{namespaces: {'': 'urn:po'}}"), r#"<po xmlns="urn:po:2"/>"#, "gives the prefix '' to");
    assert_fails(&chain, r#"<po xmlns:a="urn:po" xmlns:b="urn:po" a:n="1" b:n="2"/>"#, r#""po:n" is repeated"#);
    assert_config_refused(READ, "{namespaces: {'urn:po': 'po'}}", "cannot be a prefix");
    assert_config_refused(READ, "{namespaces: {a: 'urn:po', b: 'urn:po'}}", "two prefixes");
}

#[test]
fn a_name_that_is_met_only_under_another_prefix_is_remarked_on() {
    let warnings = |class, config, xml| statuses(&rule(class, config).run(xml).unwrap());
    let warning = |option, wanted, found| {
        [format!("{option}: `{wanted}` does not match <{found}>; `namespaces` can set the prefix")]
    };
    assert_eq!(warnings(READ, "{lists: ['po:n']}", "<a><b:n/><c:n/></a>"), warning("lists", "po:n", "b:n"));
    assert_eq!(warnings(READ, "{lists: ['po:n']}", "<a><n/></a>"), warning("lists", "po:n", "n"));
    assert_eq!(warnings(READ, "{lists: ['n'], split: true}", "<a><x><b:n/></x></a>"), warning("lists", "n", "b:n"));
    assert_eq!(warnings(READ, "{lists: ['po:n']}", "<a><b:n/><po:n/></a>"), [""; 0]);
    assert_eq!(warnings(READ, "{lists: ['po:n', 'b:n']}", "<a><b:n/></a>"), [""; 0]);
    assert_eq!(warnings("XmlToCsv", "{record: 'n'}", "<a><n>1</n><b:n>2</b:n></a>"), warning("record", "n", "b:n"));
    assert_fails(&rule(READ, "{split: 'n'}"), "<a><b:n/></a>", "no <n>, but <b:n>; `namespaces`");
}

#[test]
fn a_split_element_keeps_its_line_and_the_declarations_around_it() {
    let xml = "<all xmlns:a='urn:1' xmlns:b='urn:2' day='1'>\n<po><po/></po>\n\
               <box xmlns:a='urn:3'><po xmlns:b='urn:4'/></box>\n<po/></all>";
    let run = rule(READ, "{split: 'po'}").run(xml).unwrap();
    let wanted = [
        r#"{"po":{"@xmlns:a":"urn:1","@xmlns:b":"urn:2","po":""}}"#,
        r#"{"po":{"@xmlns:b":"urn:4","@xmlns:a":"urn:3"}}"#,
        r#"{"po":{"@xmlns:a":"urn:1","@xmlns:b":"urn:2"}}"#,
    ];
    assert_eq!(run.texts(), wanted);
    assert_eq!(run.outputs.iter().flat_map(|output| output.envelope.line).collect::<Vec<_>>(), [2, 3, 4]);
}

#[test]
fn a_split_loses_no_file() {
    assert_eq!(apply(READ, "{split: true}", "<all><a>1</a><b/></all>"), "{\"a\":\"1\"}\n{\"b\":\"\"}");
    assert_eq!(apply(READ, "{split: 'po'}", "<all/>"), "");
    assert_fails(&rule(READ, "{split: 'po'}"), "<all><PO/></all>", "split: the document has no <po>");
    assert_fails(&rule(READ, "{split: true}"), "<all>7</all>", "holds text");
    assert_fails(&rule(READ, "{split: 'po'}").ports("{error: 'bad'}"), "<all><po/><po>", "never closed");
    let many = format!("<all>{}</all>", "<a/><b/>".repeat(10));
    assert_fails(&rule(READ, "{}").max_payload(100), &many, "`split` gives a message");
    assert_eq!(rule(READ, "{split: true}").max_payload(100).run(many).unwrap().outputs.len(), 20);
}

#[test]
fn null_is_left_out_on_request() {
    let write = |config: &str, document| text(WRITE, &format!("{{declaration: false, {config}}}"), document);
    let document = r##"{"po":{"a":null,"@b":null,"c":[1,null],"d":{"e":null},"#content":[{"f":null}]}}"##;
    assert_eq!(write("", document), "<po><a/><c>1</c><c/><d><e/></d><f/></po>");
    assert_eq!(write("omit_null: true", document), "<po><c>1</c><d/></po>");
    assert_eq!(write("omit_null: true", r#"{"po":null}"#), "<po/>");
    assert_eq!(
        write("omit_null: true, root: 'all/po', namespaces: {'': 'urn:po'}", "[null]"),
        r#"<all xmlns="urn:po"/>"#
    );
}

#[test]
fn json_is_written_alike_however_it_is_spelt() {
    for document in [
        r#"{"a":{"@n":1.50,"b":"\"é","c":[true]}}"#,
        "\u{feff} {\r\n\"a\" : { \"b\" : \"\\\"\\u00e9\" , \"c\" : [ true ] , \"\\u0040n\" : 1.50 } }\n",
        r#"{"a":1,"a":{"c":[[]],"@n":2,"b":"\"é","\u0063":true,"@n":1.50}}"#,
    ] {
        assert_eq!(text(WRITE, "{declaration: false}", document), r#"<a n="1.50"><b>"é</b><c>true</c></a>"#);
    }
    assert_fails(&rule(WRITE, "{}"), r#"{"a":1,}"#, "at line 1, column 8");
    assert_fails(&rule(WRITE, "{}"), r#"{"a":{"\ud800":1}}"#, "half of a surrogate pair");
    assert_fails(&rule(WRITE, "{}"), format!("{}1{}", r#"{"a":"#.repeat(1001), "}".repeat(1001)), "nested more than");
}

#[test]
fn chosen_columns_are_found_among_very_many() {
    let wide = format!("<all><po>{}<box><kg>4</kg></box><n>7</n></po></all>", "<tag>x</tag>".repeat(10_000));
    assert_eq!(text("XmlToCsv", "{columns: ['n', 'tag.9999', 'box.0.kg'], header: false}", &wide), "7,x,4\n");
    assert_fails(&rule("XmlToCsv", "{columns: ['n', 'box']}"), wide, "name one, as in `box.kg`");
    assert_eq!(text("XmlToCsv", "{}", "<all><po><a><b>1</b></a><c/></po><po><a/></po></all>"), "a.b,c\n1,\n,\n");
}

/// Elements as the writer spells them.
fn elements() -> impl Strategy<Value = String> {
    const TEXT: &str = " ?(x|007|é|€|&amp;|&lt;|&#13;x){1,3}[ \n]?";
    let element = |content: BoxedStrategy<String>| {
        ("a|b|n:c", "( id=\"(x| |€|&quot;|&#10;){0,3}\")?", content).prop_map(|(name, attribute, content)| {
            match &*content {
                "" => format!("<{name}{attribute}/>"),
                _ => format!("<{name}{attribute}>{content}</{name}>"),
            }
        })
    };
    element(prop_oneof![TEXT, ""].boxed()).prop_recursive(4, 24, 5, move |inner| {
        element(
            prop::collection::vec(prop_oneof![4 => inner, 1 => TEXT], 0..5).prop_map(|pieces| pieces.concat()).boxed(),
        )
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_read_is_written_back(xml in elements()) {
        prop_assert_eq!(there_and_back(&xml), xml);
    }

    #[test]
    fn every_encoding_holds_every_text(xml in elements(), encoding in "utf-16|iso-8859-1|ascii|shift_jis") {
        let read = text(READ, "{lists: ['b']}", xml);
        let written = bytes(WRITE, &format!("{{encoding: '{encoding}'}}"), &read);
        prop_assert_eq!(text(READ, "{lists: ['b']}", written), read);
    }
}

#[test]
fn a_record_that_split_would_lose_is_an_error() {
    let harness = rule("XmlToJson", "{split: 'po'}");
    assert_fails(&harness, r#"<PO id="1"/>"#, "the document has no <po>");
    assert_fails(&harness, "<error>Service unavailable</error>", "the document has no <po>");
    assert_fails(&harness, r#"<o xmlns="u" xmlns:a="u"><po>1</po><a:po>2</a:po></o>"#, "has <po> also as <a:po>");
    assert_eq!(harness.run(r#"<o xmlns="u" xmlns:a="v"><po>1</po><a:po>2</a:po></o>"#).unwrap().outputs.len(), 1);
    assert!(harness.run(r#"<error code="500"/>"#).unwrap().log[0].text.contains("no <po>, but only <error>"));
    assert!(harness.run(r#"<orders xmlns="u"/>"#).unwrap().log.is_empty());
}

#[test]
fn a_type_is_renamed_under_any_prefix_and_a_column_under_another_warns() {
    let typed = r#"<a:o xmlns:a="u" i:type="a:T" xmlns:i="http://www.w3.org/2001/XMLSchema-instance"/>"#;
    assert!(text("XmlToJson", "{namespaces: {po: 'u'}}", typed).contains(r#""@i:type":"po:T""#));
    let run = rule("XmlToCsv", "{columns: ['id', 'p:n']}").run(r#"<o xmlns:q="u"><po><id>1</id><q:n>1</q:n></po></o>"#);
    assert_eq!(statuses(&run.unwrap()), ["columns: `p:n` does not match <q:n>; `namespaces` can set the prefix"]);
}

#[test]
fn a_forbidden_character_is_found_wherever_it_lies() {
    for before in 55..70 {
        let document = |character: char| format!("<a>\n{}{character}</a>", "x".repeat(before));
        assert_fails(&rule("XmlToJson", "{}"), document('\u{fffe}'), "line 2: XML does not allow");
        assert_fails(&rule("XmlToJson", "{}"), document('\u{1}'), "line 2: XML does not allow");
        assert!(apply("XmlToJson", "{}", &document('\u{fffd}')).contains('\u{fffd}'));
    }
}

#[test]
fn a_name_that_comes_back_is_noticed_among_any_number_of_others() {
    for count in 2..30 {
        let others: String = (0..count).map(|at| format!("<n{at}/>")).collect();
        let has_content = |tail: &str| apply("XmlToJson", "{}", &format!("<a>{others}{tail}</a>")).contains("#content");
        assert_eq!(["", "<n0/>", "text"].map(has_content), [false, true, true], "{count}");
    }
}
