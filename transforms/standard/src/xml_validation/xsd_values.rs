//! Follows a run of `xsd-schema`, and corrects it where it departs from the standard.

use xsd_schema::validation::{
    AttributeView, ContentType, ElementStartView, EndElementInfo, SchemaInfo, TextKind, ValidationEventHandler,
    validate_simple_type,
};
use xsd_schema::{SchemaSet, SimpleTypeKey, TypeKey};

use super::document::{Document, Kind, NodeId, ROOT};
use super::rewrite::Values;
use super::violations::MAX_OF_EACH;

/// Reading a number takes the crate quadratic time.
const MAX_DIGITS: usize = 5000;
/// Ends a search through types that are made of each other.
const MAX_TYPE_DEPTH: usize = 100;
const XSI_NAMESPACE: &str = "http://www.w3.org/2001/XMLSchema-instance";
const XSI_ATTRIBUTES: [&str; 4] = ["type", "nil", "schemaLocation", "noNamespaceSchemaLocation"];

/// A constraint that is broken.
pub(super) struct Finding {
    pub constraint: &'static str,
    pub reason: String,
    pub node: NodeId,
}

struct Open {
    element: NodeId,
    content: Option<ContentType>,
    is_simple: bool,
}

pub(super) struct Corrections<'a> {
    schemas: &'a SchemaSet,
    document: &'a Document,
    open: Vec<Open>,
    /// The last element or attribute that was met.
    node: NodeId,
    /// What the crate lets pass.
    pub findings: Vec<Finding>,
    /// Base64 values without their white space, which the crate does not accept.
    pub unwrapped: Values,
}

/// What a simple type is, after its restrictions.
enum Variety<'a> {
    Builtin(SimpleTypeKey),
    List(TypeKey),
    Union(&'a [TypeKey]),
}

fn has_long_number(text: &str) -> bool {
    let is_in_number = |byte: &u8| byte.is_ascii_digit() || matches!(byte, b'_' | b'.');
    text.len() > MAX_DIGITS && text.as_bytes().split(|byte| !is_in_number(byte)).any(|run| run.len() > MAX_DIGITS)
}

impl<'a> Corrections<'a> {
    pub fn new(schemas: &'a SchemaSet, document: &'a Document) -> Self {
        Self { schemas, document, open: Vec::new(), node: ROOT, findings: Vec::new(), unwrapped: Values::new() }
    }

    fn variety(&self, mut key: TypeKey) -> Option<Variety<'a>> {
        let arenas = &self.schemas.arenas;
        for _ in 0..MAX_TYPE_DEPTH {
            key = match key {
                TypeKey::Simple(simple) if self.schemas.builtin_types().is_builtin(simple) => {
                    return Some(Variety::Builtin(simple));
                }
                TypeKey::Simple(simple) => {
                    let simple = arenas.simple_types.get(simple)?;
                    match (simple.resolved_item_type, &simple.resolved_member_types[..]) {
                        (Some(item), _) => return Some(Variety::List(item)),
                        (None, []) => simple.resolved_base_type?,
                        (None, members) => return Some(Variety::Union(members)),
                    }
                }
                TypeKey::Complex(complex) => {
                    let complex = arenas.complex_types.get(complex)?;
                    complex.resolved_simple_content_type.or(complex.resolved_base_type)?
                }
            };
        }
        None
    }

    fn may_be_number(&self, key: TypeKey, depth: usize) -> bool {
        let builtins = self.schemas.builtin_types();
        match self.variety(key).filter(|_| depth < MAX_TYPE_DEPTH) {
            Some(Variety::Builtin(builtin)) => builtins.derives_from(builtin, builtins.decimal),
            Some(Variety::List(item)) => self.may_be_number(item, depth + 1),
            Some(Variety::Union(members)) => members.iter().any(|member| self.may_be_number(*member, depth + 1)),
            None => false,
        }
    }

    /// Whether the crate accepts the value only because it takes `1_000` for an integer.
    fn is_false_integer(&self, key: TypeKey, value: &str, depth: usize) -> bool {
        let builtins = self.schemas.builtin_types();
        let accepts = |key: TypeKey| validate_simple_type(value, key, self.schemas).is_ok();
        match self.variety(key).filter(|_| depth < MAX_TYPE_DEPTH && value.contains('_')) {
            Some(Variety::Builtin(builtin)) => {
                builtins.derives_from(builtin, builtins.integer) && accepts(TypeKey::Simple(builtin))
            }
            Some(Variety::List(item)) => {
                value.split_ascii_whitespace().any(|value| self.is_false_integer(item, value, depth + 1))
            }
            Some(Variety::Union(members)) => {
                let mut accepting = members.iter().filter(|member| accepts(**member)).peekable();
                accepting.peek().is_some() && accepting.all(|member| self.is_false_integer(*member, value, depth + 1))
            }
            None => false,
        }
    }

    fn report(&mut self, constraint: &'static str, reason: String, node: NodeId) {
        if self.findings.len() <= MAX_OF_EACH {
            self.findings.push(Finding { constraint, reason, node });
        }
    }

    fn too_long(&self) -> Finding {
        let reason = format!("a number is over the limit of {MAX_DIGITS} digits");
        Finding { constraint: "NOT_EVALUATED", reason, node: self.node }
    }

    fn check_value(&mut self, key: TypeKey, value: &str) {
        if value.contains('_') && self.is_false_integer(key, value, 0) {
            self.report("cvc-datatype-valid", format!("\"{value:.80}\" has an _ in an integer"), self.node);
        }
        let base64 = self.schemas.builtin_types().base64_binary;
        if value.split_ascii_whitespace().nth(1).is_some()
            && matches!(self.variety(key), Some(Variety::Builtin(builtin)) if builtin == base64)
        {
            self.unwrapped.insert(self.node, value.split_ascii_whitespace().collect());
        }
    }
}

impl ValidationEventHandler for Corrections<'_> {
    /// Ends the run.
    type Error = Finding;

    fn after_element(&mut self, _: ElementStartView, info: &SchemaInfo) -> Result<(), Finding> {
        let document = self.document;
        let element = document.next_element(self.node).unwrap_or(self.node);
        self.node = element;
        let is_simple = matches!(info.schema_type, Some(TypeKey::Simple(_)));
        self.open.push(Open { element, content: info.content_type, is_simple });
        let has_value = is_simple || info.content_type == Some(ContentType::TextOnly);
        let Some(key) = info.schema_type.filter(|_| has_value) else { return Ok(()) };
        if document.value(element).len() > MAX_DIGITS && self.may_be_number(key, 0) {
            let texts = document.children(element).filter(|child| document.kind(*child) == Kind::Text);
            if has_long_number(&texts.map(|text| document.value(text)).collect::<String>()) {
                return Err(self.too_long());
            }
        }
        if document.children(element).all(|child| document.kind(child) != Kind::Element) {
            self.check_value(key, document.value(element));
        }
        Ok(())
    }

    /// The crate tells an attribute's type only after it has read the value.
    fn before_attribute(&mut self, attribute: AttributeView) -> Result<(), Finding> {
        self.node += 1;
        if has_long_number(attribute.value) { Err(self.too_long()) } else { Ok(()) }
    }

    fn after_attribute(&mut self, attribute: AttributeView, info: &SchemaInfo) -> Result<(), Finding> {
        let is_unknown = attribute.namespace_uri == XSI_NAMESPACE && !XSI_ATTRIBUTES.contains(&attribute.local_name);
        if is_unknown && self.open.last().is_some_and(|open| open.is_simple) {
            self.report("cvc-type.3.1.1", "an element of a simple type has no attributes".into(), self.node);
        }
        info.schema_type.into_iter().for_each(|key| self.check_value(key, attribute.value));
        Ok(())
    }

    /// To the crate, all of Unicode's spaces are white space.
    fn on_text(&mut self, kind: TextKind, text: &str) -> Result<(), Finding> {
        let Some(open) = self.open.last() else { return Ok(()) };
        let constraint = match (open.content, kind) {
            (Some(ContentType::ElementOnly), _) => "cvc-complex-type.2.3",
            (Some(ContentType::Empty), TextKind::CData) => "cvc-complex-type.2.1",
            _ => return Ok(()),
        };
        if let Some(space) = text.trim_ascii().chars().next().filter(|_| text.trim().is_empty()) {
            let reason = format!("the element may hold no text, and has U+{:04X}", u32::from(space));
            self.report(constraint, reason, open.element);
        }
        Ok(())
    }

    fn after_end_element(&mut self, _: &EndElementInfo, _: usize) -> Result<(), Finding> {
        self.open.pop();
        Ok(())
    }
}
