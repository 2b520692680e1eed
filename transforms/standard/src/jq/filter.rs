//! `std.Filter`.

use message_transform_api::prelude::*;

use super::program::{INPUT_OPTION, Input, Program};

#[derive(Deserialize)]
struct Options {
    keep: Option<String>,
    resource: Option<String>,
    #[serde(default)]
    input: Input,
}

pub(crate) struct Filter {
    keep: Program,
    input: Input,
}

impl Configure for Filter {
    fn configure(setup: &Setup) -> TransformResult<Self> {
        let Options { keep, resource, input } = setup.config()?;
        Ok(Self { keep: Program::open(setup, "keep", keep, resource)?, input })
    }
}

impl MessageTransform for Filter {
    const RUNS_PROGRAM: bool = true;

    fn describe() -> Description {
        Description::new(
            "Keeps the messages for which a jq condition holds, byte for byte, and filters the others out.",
        )
        .option("keep", "The condition. Null or no result counts as false. Several results, or any other value, fail.")
        .option("resource", "The name of a resource that has the condition instead.")
        .option("input", INPUT_OPTION)
        .example(Example::new("{keep: '.total >= 100'}", r#"{"total": 100.00}"#).gives(r#"{"total": 100.00}"#))
        .example(Example::new(r#"{keep: '$message.type_name == "850"', input: 'none'}"#, "any bytes"))
        .example(
            Example::new("{keep: '.urgent'}", r#"{"urgent":"false"}"#).fails(r#"gives "false", not true or false"#),
        )
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        if self.keep.holds(&self.input.read(message)?, context)? { Ok(()) } else { message.discard() }
    }
}
