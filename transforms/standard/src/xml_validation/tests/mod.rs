//! Tests of `std.ValidateXml`.

mod class;
mod example;
mod schematron;
mod xpath;
mod xsd;

use message_transform::testing::Harness;

use crate::testing::{rule, statuses};

fn schema(content: &str) -> String {
    format!(
        "<schema xmlns='http://purl.oclc.org/dsdl/schematron' xmlns:xsl='http://www.w3.org/1999/XSL/Transform' \
         queryBinding='xslt2'><ns prefix='u' uri='urn:u'/>{content}</schema>"
    )
}

/// A rule that warns, with `content` in its Schematron schema.
fn warning_rule(content: &str) -> Harness {
    rule("ValidateXml", "{schematron: ['rules/main.sch'], warn: true}").resource("rules/main.sch", schema(content))
}

/// Each status as its code and text.
#[track_caller]
fn found(chain: &Harness, document: impl AsRef<[u8]>) -> Vec<String> {
    let run = chain.run(document.as_ref()).unwrap();
    let codes = run.outputs.iter().flat_map(|output| &output.envelope.statuses).map(|status| &status.code);
    codes.zip(statuses(&run)).map(|(code, text)| format!("{code} {text}")).collect()
}

#[track_caller]
fn assert_refused(chain: &Harness, mention: &str) {
    match chain.run("<a/>") {
        Err(message_transform::Error::Transform(failure)) => {
            assert_eq!(failure.kind, message_transform::FailureKind::Unavailable, "wanted `{mention}`: {failure}");
            assert!(failure.to_string().contains(mention), "`{mention}` is not in: {failure}");
        }
        other => panic!("wanted a refusal with `{mention}`, not {:?}", other.map(|run| statuses(&run))),
    }
}
