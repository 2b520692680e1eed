//! The wholesaler's Peppol invoice. The official rules are not in this project, so rules of our own check its totals.

use super::schema;
use crate::testing::{assert_fails, rule};

const RULES: &str = "<ns prefix='cac' uri='urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2'/>\
    <ns prefix='cbc' uri='urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2'/>\
    <pattern><rule context='cac:LegalMonetaryTotal'>\
    <assert id='NET' test='xs:decimal(cbc:TaxExclusiveAmount) = sum(../cac:InvoiceLine/xs:decimal(cbc:LineExtensionAmount))'/>\
    <assert id='DUE' test='xs:decimal(cbc:PayableAmount) = 199.98'/></rule></pattern>";

#[test]
fn the_template_writes_an_invoice_whose_totals_agree() {
    let file = |name| {
        std::fs::read_to_string(format!("{}/../../examples/wholesaler/peppol/{name}", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    };
    let chain = rule("Template", "{resource: 'invoice.xml', escape: 'xml'}")
        .rule("std.ValidateXml", "{schematron: ['totals.sch']}")
        .resource("invoice.xml", file("resources/invoice.xml"))
        .resource("totals.sch", schema(RULES));
    assert!(chain.run(file("invoice.json")).unwrap().texts()[0].contains("Rope &amp; thimble"));
    assert_fails(&chain, file("invoice.json").replace("47.67", "47.68"), "DUE (error)");
}
