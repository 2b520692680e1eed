//! XML Schema.

use message_transform::testing::Harness;

use super::{assert_refused, found};
use crate::testing::{rule, utf16};

fn xsd(namespace: &str, content: &str) -> String {
    format!(
        "<schema xmlns='http://www.w3.org/2001/XMLSchema' xmlns:t='urn:types' targetNamespace='{namespace}'>{content}</schema>"
    )
}

fn order_schema(name: &str, location: &str) -> Harness {
    let order = format!(
        "<import namespace='urn:types' schemaLocation='{location}'/><element name='order'><complexType><sequence>\
         <element name='price' type='t:Money' maxOccurs='unbounded'/></sequence><attribute name='day' type='date'/>\
         </complexType></element>"
    );
    let money = "<simpleType name='Money'><restriction base='decimal'><fractionDigits value='2'/>\
                 <maxInclusive value='99999999999999999.98'/></restriction></simpleType>";
    rule("ValidateXml", &format!("{{xsd: '{name}', warn: true}}"))
        .resource("shop/main/order.xsd", xsd("urn:order", &order))
        .resource("shop/common types/money.xsd", utf16(&format!("\u{feff}{}", xsd("urn:types", money))))
        .resource("shop/README.md", "Not a schema.")
        .resource("other/money.xsd", xsd("urn:types", money))
}

#[test]
fn violations_have_their_constraint_and_place() {
    for name in ["shop", "shop/main/order.xsd"] {
        let chain = order_schema(name, "../common types/money.xsd");
        assert_eq!(
            found(&chain, "<o:order xmlns:o='urn:order'><price>99999999999999999.98</price></o:order>"),
            [""; 0]
        );
        let document = "<o:order xmlns:o='urn:order' day='2025-02-30'>\n<price>1.005</price>\n\
                        <price>99999999999999999.99</price>\n<tax/></o:order>";
        let found = found(&chain, document);
        let places: Vec<_> = found.iter().map(|status| status.split_once(": ").unwrap().0).collect();
        assert_eq!(
            places,
            [
                "cvc-datatype-valid line 1, /o:order/@day",
                "cvc-fractionDigits-valid line 2, /o:order/price[1]",
                "cvc-maxInclusive-valid line 3, /o:order/price[2]",
                "cvc-complex-type.2.4 line 1, /o:order",
                "cvc-elt.1 line 4, /o:order/tax"
            ]
        );
    }
}

#[test]
fn a_document_cannot_choose_its_own_schema() {
    let document = "<any xmlns:xsi='http://www.w3.org/2001/XMLSchema-instance' xmlns:xs='http://www.w3.org/2001/XMLSchema' \
                    xsi:noNamespaceSchemaLocation='other/money.xsd'";
    for rest in ["/>", " xsi:type='xs:anyType'/>"] {
        let found = found(&order_schema("shop", "../common types/money.xsd"), [document, rest].concat());
        assert!(found.first().is_some_and(|status| status.starts_with("cvc-elt.1")), "{rest}: {found:?}");
    }
}

#[test]
fn an_import_is_looked_for_only_within_the_resource() {
    let folder = tempfile::tempdir().unwrap();
    let on_disk = folder.path().join("money.xsd");
    std::fs::write(&on_disk, xsd("urn:types", "<simpleType name='Money'><restriction base='int'/></simpleType>"))
        .unwrap();
    let on_disk = on_disk.to_str().unwrap();
    for location in ["../../other/money.xsd", "missing.xsd", on_disk, &format!("file://{on_disk}")] {
        assert_refused(&order_schema("shop/main/order.xsd", location), "could not be read");
    }
}

#[test]
fn a_schema_that_cannot_be_checked_in_full_refuses_the_rule() {
    for (content, reason) in [
        ("<include schemaLocation='unused.xsd'/><element name='a'/>", "cannot read unused.xsd"),
        ("<element name='a'><complexType><assert test='false()'/></complexType></element>", "assert"),
        ("<element name='a' type='decmal'/>", "decmal"),
        ("<elment name='a'/>", "a.xsd: line 1: XSD 1.0 has no <elment> in <schema>"),
        ("<element name='a' typ='int'/>", "typ"),
        ("<element name='a'><sequence/></element>", "sequence"),
        ("<simpleType name='a'><restriction base='string'><pattern value='('/></restriction></simpleType>", "pattern"),
    ] {
        assert_refused(&rule("ValidateXml", "{xsd: 'a.xsd'}").resource("a.xsd", xsd("urn:a", content)), reason);
    }
}

/// `a` has the simple type `T` with this content, and so have the text and the attribute `x` of `b`.
fn typed(content: &str) -> Harness {
    let content = format!(
        "<simpleType name='T'>{content}</simpleType><element name='a' type='t:T'/><element name='b'><complexType>\
         <simpleContent><extension base='t:T'><attribute name='x' type='t:T'/><attribute name='y'/></extension>\
         </simpleContent></complexType></element><element name='c'><complexType><sequence>\
         <element ref='t:a' minOccurs='0' maxOccurs='9'/></sequence></complexType></element>"
    );
    rule("ValidateXml", "{xsd: 'a.xsd', warn: true}").resource("a.xsd", xsd("urn:types", &content))
}

#[track_caller]
fn assert_values(content: &str, valid: &[&str], invalid: &[&str]) {
    let chain = typed(content);
    for value in valid.iter().chain(invalid) {
        for document in [
            format!("<a xmlns='urn:types'>{value}</a>"),
            format!("<b xmlns='urn:types'>{value}</b>"),
            format!("<b xmlns='urn:types' y='\"' x='{value}'>{}</b>", valid[0]),
        ] {
            let found = found(&chain, &document);
            assert_eq!(found.len(), usize::from(invalid.contains(value)), "{content} {document:.200}: {found:?}");
        }
    }
}

#[test]
fn a_pattern_has_the_meaning_that_xml_schema_gives_it() {
    let facet = |pattern| format!("<restriction base='string'><pattern value='{pattern}'/></restriction>");
    for (pattern, valid, invalid) in [
        ("EUR|USD", &["EUR", "USD"][..], &["EURO", "xUSD"][..]),
        (r"\d{8}|\d{13}", &["12345678"], &["12345678abc"]),
        ("[0-9]{5}|", &[""], &["junk"]),
        ("[a-z-[aeiou]]", &["b"], &["a", "-"]),
        ("[^a-z-[B]]", &["A"], &["a", "B"]),
        (r"a\sb", &["a b"], &["a&#160;b"]),
        ("a.b", &["a-b"], &["a&#13;b"]),
        ("^a$", &["^a$"], &["a"]),
        (r"\p{IsBasicLatin}\P{IsBasicLatin}", &["eé"], &["éé", "ee"]),
        (r"\i\c*", &["é-1"], &["1a"]),
        (r"[\w-]+\/", &["a-é/"], &["a_b/"]),
        (r"[\d-x&amp;&amp;&#9;]", &["-", "&amp;", "&#9;"], &["a", " "]),
    ] {
        assert_values(&facet(pattern), valid, invalid);
    }
    let found = found(&typed(&facet("a.|b")), "<a xmlns='urn:types'>c</a>");
    assert!(found[0].contains("'a.|b'"), "{found:?}");
    for pattern in ["a)|(b", "(?i)a", r"\bx", r"\p{IsNone}", "[a"] {
        assert_refused(&typed(&facet(pattern)), "a.xsd: line 1: the pattern");
    }
}

#[test]
fn base64_may_be_wrapped() {
    let six = "<restriction base='base64Binary'><length value='6'/></restriction>";
    let valid = ["QUJDQUJD", "\nQUJD\r\n  QUJD\n", "QU JD&#13;&#10;QUJD"];
    assert_values(six, &valid, &["QUJD\nQUJ!", "QUJD\nQUJD\nQUJD", "QUJD&#160;QUJD"]);
    let several = "<c xmlns='urn:types'><a><![CDATA[QUJD\n]]><!-- -->QUJD</a>\n<a>QU JD</a></c>";
    let found = found(&typed(six), several);
    assert!(matches!(&found[..], [only] if only.contains("line 3, /c/a[2]")), "{found:?}");
}

#[test]
fn an_integer_has_only_digits_and_not_too_many() {
    let long = "1".repeat(5001);
    assert_values("<restriction base='integer'/>", &["+1000", &long[1..]], &["1_000", "1__", &long]);
    assert_values("<list itemType='positiveInteger'/>", &["1 2"], &["1 2_0", &long]);
    assert_values("<union memberTypes='integer date'/>", &["1"], &["1_0", &long]);
    assert_values("<union memberTypes='integer string'/>", &["1_0"], &[]);
    assert_eq!(found(&typed("<restriction base='string'/>"), format!("<a xmlns='urn:types'>{long}</a>")), [""; 0]);
}

#[test]
fn other_spaces_and_unknown_xsi_attributes_are_not_passed_over() {
    let chain = typed("<restriction base='string'/>");
    for (document, wanted) in [
        ("<c xmlns='urn:types'>&#160;<a/></c>", "cvc-complex-type.2.3 line 1, /c:"),
        ("<a xmlns='urn:types' xmlns:i='http://www.w3.org/2001/XMLSchema-instance' i:foo='1'/>", "cvc-type.3.1.1"),
    ] {
        let found = found(&chain, document);
        assert!(matches!(&found[..], [only] if only.starts_with(wanted)), "{found:?}");
    }
}
