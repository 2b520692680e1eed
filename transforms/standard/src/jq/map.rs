//! `std.Jq`.

use message_transform_api::prelude::*;

use super::json;
use super::lint::EmptyValue;
use super::program::{INPUT_OPTION, Input, Program};
use super::value::Value;
use crate::errors::{check_size, fail};

#[derive(Deserialize)]
struct Options {
    program: Option<String>,
    resource: Option<String>,
    #[serde(default)]
    raw: bool,
    #[serde(default)]
    input: Input,
    expect: Option<Expect>,
}

pub(crate) struct Jq {
    program: Program,
    raw: bool,
    input: Input,
    expect: Option<Expect>,
    limit: usize,
}

/// How many results a program must give.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Expect {
    Any,
    One,
    Some,
}

impl Jq {
    fn check_count(&self, count: usize) -> TransformResult {
        match (self.expect, count) {
            (Some(Expect::One), 0) => fail("the program gave no result, but `expect` is `one`"),
            (Some(Expect::One), 2..) => fail(format!("the program gave {count} results, but `expect` is `one`")),
            (Some(Expect::Some), 0) => fail("the program gave no result, but `expect` is `some`"),
            _ => Ok(()),
        }
    }

    /// An author who has set `expect` has decided about whole results, and with `any` about their parts too.
    fn warning(&self, EmptyValue { place, cause, is_nested }: &EmptyValue) -> Option<String> {
        let consequence = match (self.expect, is_nested) {
            (Some(Expect::Any), _) | (Some(_), false) => return None,
            (None, false) => "the message is then filtered out; set `expect: 'one'` to fail it instead",
            (_, true) => "the whole object is then left out; set `expect: 'any'` if that is meant",
        };
        Some(format!("{place} can get no value because of `{cause}`, and {consequence}, or give a fallback with `//`"))
    }
}

impl Configure for Jq {
    fn configure(setup: &Setup) -> TransformResult<Self> {
        let Options { program, resource, raw, input, expect } = setup.config()?;
        let program = Program::open(setup, "program", program, resource)?;
        let jq = Self { program, raw, input, expect, limit: setup.max_payload() };
        jq.program.empty_values().iter().filter_map(|value| jq.warning(value)).for_each(|text| setup.warn(text));
        Ok(jq)
    }
}

impl MessageTransform for Jq {
    const RUNS_PROGRAM: bool = true;

    fn describe() -> Description {
        Description::new(
            "Runs a jq program, with exact numbers. Each result is a message, and no result filters the message out. \
             The envelope is `$message`. A program can import modules and look up tables, which are resources. It cannot reach the environment or files.",
        )
        .option("program", "The program.")
        .option("resource", "The name of a resource that has the program instead.")
        .option("raw", "Writes a result that is a string as plain text, not as JSON. Default false.")
        .option("input", INPUT_OPTION)
        .option(
            "expect",
            "How many results there must be: `any` (default), `one`, or `some` (one or more). Another count fails.",
        )
        .example(
            Example::new(
                "{program: '{sku, net: (.price * .qty), tax: (.price * .qty * 0.19 | round(2))}'}",
                r#"{"sku":"007","price":12.50,"qty":3}"#,
            )
            .gives(r#"{"sku":"007","net":37.50,"tax":7.13}"#),
        )
        .example(
            Example::new(
                "{program: '.[] | select(.qty > 0) | .sku', raw: true}",
                r#"[{"sku":"A","qty":1},{"sku":"B","qty":0}]"#,
            )
            .gives("A"),
        )
        .example(
            Example::new("{program: '.qty * 2'}", r#"{"qty":"3"}"#)
                .fails(r#"`.qty * 2`: cannot calculate "3" * 2; use `tonumber`"#),
        )
        .example(
            Example::new("{program: '.dept = first(.refs[])', expect: 'one'}", r#"{"refs":[]}"#)
                .fails("the program gave no result"),
        )
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        // Nothing goes on before the program has ended, so that a message which fails can go to the error port whole.
        let mut texts = Vec::with_capacity(2048);
        let mut spans = Vec::new();
        self.program.run(self.input.read(message)?, context, |value| {
            let start = texts.len();
            match value {
                Value::Text(text) if self.raw => texts.extend_from_slice(text.as_bytes()),
                _ => json::write(&value, &mut texts, self.limit).or_else(|why| fail(format!("the result: {why}")))?,
            }
            spans.push(start..texts.len());
            check_size(texts.len() + spans.len() - 1, self.limit)
        })?;
        self.check_count(spans.len())?;
        if spans.len() == 1 {
            return message.set_bytes(texts);
        }
        for span in spans {
            let mut result = context.new_message()?;
            result.set_bytes(&texts[span])?;
            context.emit(result)?;
        }
        message.discard()
    }
}
