//! `std.Validate`.

use message_transform_api::Violation;
use message_transform_api::prelude::*;

use crate::errors::{VENDOR, fail, fail_with_all};

#[derive(Deserialize)]
struct Options {
    schema: Option<Json>,
    type_name: Option<String>,
    port: Option<String>,
    #[serde(default)]
    warn: bool,
}

pub(crate) struct Validate {
    /// Without a schema, each message is checked against the type that it names.
    schema: Option<String>,
    port: Option<String>,
    warn: bool,
}

impl Configure for Validate {
    fn configure(setup: &Setup) -> TransformResult<Self> {
        let Options { schema, type_name, port, warn } = setup.config()?;
        let schema = match (schema, type_name) {
            (Some(_), Some(_)) => return fail("give `schema` or `type_name`, not both"),
            (Some(schema), None) => Some(schema.to_string()),
            (None, name) => name.map(|name| setup.type_schema(&name)).transpose()?,
        };
        if warn && port.is_some() {
            return fail("give `port` or `warn`, not both");
        }
        schema.iter().try_for_each(|schema| setup.check_schema(schema))?;
        port.iter().try_for_each(|port| setup.require_port(port))?;
        Ok(Self { schema, port, warn })
    }
}

fn explain(Violation { path, reason, .. }: &Violation) -> String {
    if path.is_empty() { reason.clone() } else { format!("{path}: {reason}") }
}

impl MessageTransform for Validate {
    fn describe() -> Description {
        Description::new(
            "Checks the payload against a JSON Schema, and names up to 100 violations. Numbers are compared exactly, \
             formats such as `date` and `uuid` are checked, and no reference is fetched. A keyword or format that is \
             not known gives a warning about the rule. An invalid message fails, unless `port` or `warn` is set; then \
             it gets an `INVALID` status for each violation.",
        )
        .option("schema", "The JSON Schema itself.")
        .option("type_name", "A registered type. With neither this nor `schema`, the message's type name decides.")
        .option("port", "Sends an invalid message to this port, and lets the stream go on.")
        .option("warn", "Lets an invalid message go on, with warnings. Default false.")
        .example(
            Example::new("{schema: {properties: {day: {format: 'date'}}}}", r#"{"day":"2025-02-30"}"#)
                .fails(r#"day: "2025-02-30" is not a "date""#),
        )
        .example(
            Example::new("{schema: {required: ['sku']}, port: 'invalid'}", r#"{"qty":2}"#)
                .sends("invalid", r#"{"qty":2}"#),
        )
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        let violations = match &self.schema {
            Some(schema) => context.validate(message, schema)?,
            None => match message.type_name()? {
                Some(name) => context.validate(message, &context.type_schema(&name)?)?,
                None => return fail("the message has no type name; set `type_name` or `schema`"),
            },
        };
        if violations.is_empty() {
            return Ok(());
        }
        if self.port.is_none() && !self.warn {
            return fail_with_all(violations.iter().map(explain), context);
        }
        let line = message.line()?.map(|line| format!("line {line}: ")).unwrap_or_default();
        let severity = if self.warn { Severity::Warning } else { Severity::Error };
        for violation in &violations {
            message.add_status_quietly(severity, Status::new(VENDOR, "INVALID", line.clone() + &explain(violation)))?;
        }
        self.port.as_ref().map_or(Ok(()), |port| context.emit_to(port, message.take()?))
    }
}

#[cfg(test)]
mod tests {
    use message_transform::NewMessage;

    use crate::testing::{assert_config_refused, assert_fails, rule};

    const ROW: &str = r#"{"properties": {"qty": {"pattern": "^[0-9]+$"}}}"#;

    #[test]
    fn a_bad_row_goes_to_the_port_with_its_line_and_the_rest_arrive() {
        let chain = rule("CsvToJson", "{split: true}").rule("std.Validate", "{type_name: 'Row', port: 'bad'}");
        let run = chain.ports("{bad: 'errors'}").message_type("Row", ROW).run("qty\n1\ntwo\n3\n").unwrap();
        assert_eq!(run.texts(), [r#"{"qty":"1"}"#, r#"{"qty":"3"}"#]);
        assert_eq!(run.port("bad"), [r#"{"qty":"two"}"#]);
        assert!(run.outputs[1].envelope.statuses[0].text.starts_with("line 3: qty: \"two\""));
    }

    #[test]
    fn the_type_name_chooses_the_schema() {
        let chain = rule("Validate", "{}").message_type("Row", ROW);
        let typed = |payload| chain.run_message(NewMessage::new("q", payload).type_name("Row"));
        assert!(typed(r#"{"qty":"1"}"#).is_ok() && typed(r#"{"qty":"x"}"#).is_err());
        assert_fails(&chain, "{}", "no type name");
    }

    #[test]
    fn a_failure_keeps_every_violation() {
        let chain = rule("Validate", "{schema: {items: {maximum: 0}}}");
        let violation = |index| format!("[{index}]: 1.00000000000000000001 is greater than the maximum of 0");
        let input = |count| format!("[{}]", vec!["1.00000000000000000001"; count].join(","));
        assert_fails(&chain, input(20), &(0..20).map(violation).collect::<Vec<_>>().join("; "));
        let run = chain.inspect(NewMessage::new("q", input(100))).unwrap();
        let reason = run.failure.unwrap().reason;
        let (named, rest) = reason.rsplit_once("; ").unwrap();
        assert_eq!(rest, format!("and {} more, which are logged", run.log.len()));
        let kept: Vec<_> = named.split("; ").chain(run.log.iter().map(|line| &*line.text)).collect();
        assert_eq!(kept, (0..100).map(violation).collect::<Vec<_>>());
    }

    #[test]
    fn a_limit_in_the_config_keeps_its_digits() {
        let chain = rule("Validate", "{schema: {maximum: 99999999999999999.98}}");
        assert!(chain.run("99999999999999999.98").is_ok());
        assert_fails(&chain, "99999999999999999.99", "is greater than the maximum of 99999999999999999.98");
    }

    #[test]
    fn a_mistyped_keyword_warns_and_the_rule_runs() {
        let schema = r#"{"requierd": ["sku"]}"#;
        for config in [format!("{{schema: {schema}}}"), "{type_name: 'Row'}".to_owned()] {
            let run = rule("Validate", &config).message_type("Row", schema).run("{}").unwrap();
            let log: Vec<_> = run.log.iter().map(|line| &line.text).collect();
            assert_eq!(log, ["the schema's `requierd` is no keyword, and is ignored; did you mean `required`?"]);
            assert_eq!(run.texts(), ["{}"]);
        }
    }

    #[test]
    fn a_wrong_rule_is_refused() {
        for (config, reason) in [
            ("{schema: {type: 'text'}}", "no JSON Schema"),
            ("{type_name: 'Order'}", "Order"),
            ("{schema: {}, port: 'bad'}", "port `bad` is unbound"),
        ] {
            assert_config_refused("Validate", config, reason);
        }
    }
}
