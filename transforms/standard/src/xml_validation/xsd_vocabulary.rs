//! Refuses a schema with an element or attribute that XSD 1.0 does not have in that place.
//!
//! `xsd-schema` passes over some of them, such as a mistyped name, and would then check less than the author meant.

use message_transform_api::prelude::*;

use super::document::{Document, Kind, NodeId};
use super::xpath::SCHEMA_NAMESPACE;
use crate::errors::fail;

const ATTRIBUTES: &str = "abstract attributeFormDefault base block blockDefault default elementFormDefault final \
                          finalDefault fixed form id itemType maxOccurs memberTypes minOccurs mixed name namespace \
                          nillable processContents public ref refer schemaLocation substitutionGroup system \
                          targetNamespace type use value version xpath";

/// Besides `annotation`, which may stand anywhere.
fn children_of(parent: &str) -> &'static str {
    match parent {
        "schema" => "include import redefine simpleType complexType group attributeGroup element attribute notation",
        "redefine" => "simpleType complexType group attributeGroup",
        "element" => "simpleType complexType unique key keyref",
        "attribute" | "list" | "union" => "simpleType",
        "simpleType" => "restriction list union",
        "complexType" => "simpleContent complexContent group all choice sequence attribute attributeGroup anyAttribute",
        "simpleContent" | "complexContent" => "restriction extension",
        "extension" => "group all choice sequence attribute attributeGroup anyAttribute",
        "restriction" => {
            "group all choice sequence attribute attributeGroup anyAttribute simpleType minExclusive minInclusive \
             maxExclusive maxInclusive totalDigits fractionDigits length minLength maxLength enumeration whiteSpace pattern"
        }
        "group" => "all choice sequence",
        "all" => "element",
        "choice" | "sequence" => "element group choice sequence any",
        "attributeGroup" => "attribute attributeGroup anyAttribute",
        "unique" | "key" | "keyref" => "selector field",
        _ => "",
    }
}

/// Returns the `value` attributes of the `pattern` facets.
pub(super) fn check_vocabulary(document: &Document) -> TransformResult<Vec<NodeId>> {
    let root = document.root_element();
    if xsd_name(document, root) != Some("schema") {
        return fail(format!("the root is not <schema> in the namespace {SCHEMA_NAMESPACE}"));
    }
    let mut patterns = Vec::new();
    check(document, root, "schema", &mut patterns).map(|()| patterns)
}

fn xsd_name(document: &Document, element: NodeId) -> Option<&str> {
    document.name(element).filter(|name| &*name.namespace == SCHEMA_NAMESPACE).map(|name| &*name.local)
}

fn check(document: &Document, element: NodeId, name: &str, patterns: &mut Vec<NodeId>) -> TransformResult {
    let is_listed = |list: &str, name: &str| list.split(' ').any(|listed| listed == name);
    let refuse = |node, what: String| fail(format!("line {}: XSD 1.0 has no {what} in <{name}>", document.line(node)));
    for attribute in document.attributes(element) {
        let spelling = document.spelling(attribute);
        if !spelling.contains(':') && !is_listed(ATTRIBUTES, spelling) {
            return refuse(attribute, format!("attribute `{spelling}`"));
        }
        patterns.extend((name == "pattern" && spelling == "value").then_some(attribute));
    }
    for child in document.children(element).filter(|child| document.kind(*child) == Kind::Element) {
        match xsd_name(document, child) {
            Some("annotation") => {}
            Some(local) if is_listed(children_of(name), local) => check(document, child, local, patterns)?,
            _ => return refuse(child, format!("<{}>", document.spelling(child))),
        }
    }
    Ok(())
}
