//! `std.ValidateXml`.

mod document;
mod files;
mod rewrite;
mod schematron;
#[cfg(test)]
mod tests;
mod violations;
mod xpath;
mod xsd;
mod xsd_values;
mod xsd_vocabulary;

use std::sync::Arc;

use document::{Document, Kind, Name};
use files::Files;
use jiff::Timestamp;
use jiff::tz::Offset;
use message_transform_api::prelude::*;
use schematron::Schematron;
use violations::{ERROR, Violation, Violations, summary};
use xsd::Xsd;

use crate::errors::{fail, fail_with_all};
use crate::formats::xml::events::decode_document;

#[derive(Deserialize)]
struct Options {
    xsd: Option<String>,
    #[serde(default)]
    schematron: Vec<String>,
    port: Option<String>,
    #[serde(default)]
    warn: bool,
}

pub(crate) struct ValidateXml {
    xsd: Option<Xsd>,
    schematron: Vec<Schematron>,
    port: Option<String>,
    warn: bool,
}

impl Configure for ValidateXml {
    fn configure(setup: &Setup) -> TransformResult<Self> {
        let Options { xsd, schematron: names, port, warn } = setup.config()?;
        if xsd.is_none() && names.is_empty() {
            return fail("give `xsd`, `schematron` or both");
        }
        if warn && port.is_some() {
            return fail("give `port` or `warn`, not both");
        }
        port.iter().try_for_each(|port| setup.require_port(port))?;
        let xsd = xsd.map(|name| Xsd::load(&Files::new(setup, &name))).transpose().map_err(|error| error.at("xsd"))?;
        let mut schematron = Vec::new();
        for name in &names {
            schematron.extend(Schematron::load(&Files::new(setup, name)).map_err(|error| error.at("schematron"))?);
        }
        Ok(Self { xsd, schematron, port, warn })
    }
}

impl ValidateXml {
    fn check(&self, payload: &[u8], now: Timestamp) -> TransformResult<Violations> {
        let mut violations = Violations::default();
        let (document, text) =
            match decode_document(payload, None).and_then(|text| Ok((Arc::new(Document::parse(&text)?), text))) {
                Ok(parsed) => parsed,
                Err(error) => {
                    violations.add("NOT_XML", ERROR, &error.to_string(), None);
                    return Ok(violations);
                }
            };
        self.xsd.iter().try_for_each(|xsd| xsd.check(&text, &document, &mut violations))?;
        let mut has_applied = false;
        for schematron in &self.schematron {
            has_applied |= schematron.check(&document, Offset::UTC.to_datetime(now), &mut violations);
        }
        if self.xsd.is_none() {
            self.check_kind(&document, has_applied, &mut violations);
        }
        Ok(violations)
    }

    /// To Schematron, a document of another kind is valid because no rule applies to it.
    fn check_kind(&self, document: &Document, has_applied: bool, violations: &mut Violations) {
        let root = document.root_element();
        let Some(found) = document.name(root) else { return };
        let known = || self.schematron.iter().flat_map(Schematron::names).filter(|name| name.kind == Kind::Element);
        let is_known = known().any(|name| name == found);
        let meant = known().find(|name| !is_known && name.local == found.local);
        let is_named =
            self.schematron.iter().filter_map(|rules| rules.names_root(found)).reduce(|one, other| one || other);
        if !is_named.unwrap_or(is_known || has_applied && meant.is_none()) {
            let hint = meant.map(|name| format!(", but for one in \"{}\"", name.namespace)).unwrap_or_default();
            let Name { local, namespace, .. } = found;
            let text = format!("the rules are not for a root {local:.200} in the namespace \"{namespace:.200}\"{hint}");
            violations.add("OTHER_DOCUMENT", ERROR, &text, Some((document, root)));
        }
    }
}

impl MessageTransform for ValidateXml {
    fn describe() -> Description {
        const XSD: &str = "{xsd: '<schema xmlns=\"http://www.w3.org/2001/XMLSchema\"><element name=\"qty\" type=\"int\"/>\
                           </schema>', port: 'invalid'}";
        const RULES: &str = "{schematron: ['<schema xmlns=\"http://purl.oclc.org/dsdl/schematron\" queryBinding=\"xslt2\">\
                             <pattern><rule context=\"line\"><assert id=\"L-1\" test=\"@sku\">A line needs an SKU.</assert>\
                             </rule></pattern></schema>']}";
        Description::new(
            "Checks an XML payload against an XML Schema and Schematron rules, such as those of EN 16931 and Peppol. \
             Nothing outside the named resources is read. An invalid message fails, unless `port` or `warn` is set; \
             then it gets a status for each violation, whose code is the assertion's id. A violation that is flagged \
             as a warning only adds its status.",
        )
        .option(
            "xsd",
            "A resource: an XSD 1.0 file, or a folder of them. Text that starts with `<` is the schema itself.",
        )
        .option("schematron", "A list of ISO Schematron files or folders, given in the same way. All are checked.")
        .option("port", "Sends an invalid message to this port, and lets the stream go on.")
        .option("warn", "Lets an invalid message go on, with warnings. Default false.")
        .example(Example::new(XSD, "<qty>many</qty>").sends("invalid", "<qty>many</qty>"))
        .example(
            Example::new(RULES, r#"<order><line sku="A-1"/><line/></order>"#)
                .fails("L-1 (error) line 1, /order/line[2]: A line needs an SKU."),
        )
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        let now = Timestamp::from_microsecond(context.now().timestamp_micros())?;
        let violations = message.read_bytes(|payload| self.check(payload, now))?;
        let is_invalid = violations.has_errors() && !self.warn;
        let mut violations = violations.into_list();
        if is_invalid && self.port.is_none() {
            violations.sort_by_key(Violation::is_warning);
            return fail_with_all(violations.iter().map(Violation::to_string), context);
        }
        if let Some(summary) = summary(&violations) {
            context.log(Level::Warning, summary);
        }
        for violation in &violations {
            let severity = if self.warn || violation.is_warning() { Severity::Warning } else { Severity::Error };
            message.add_status_quietly(severity, violation.status())?;
        }
        self.port.as_ref().filter(|_| is_invalid).map_or(Ok(()), |port| context.emit_to(port, message.take()?))
    }
}
