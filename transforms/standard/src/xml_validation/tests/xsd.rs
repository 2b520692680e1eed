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
