//! `std.Expect`.

use message_transform_api::prelude::*;

use super::{Period, check_name_and_key, key_of};

#[derive(Deserialize)]
pub(crate) struct Expect {
    name: String,
    by: Vec<Path>,
    within: Period,
}

impl MessageTransform for Expect {
    fn describe() -> Description {
        Description::new(
            "Expects an answer to the message, which a `std.Fulfil` rule with the same `name` recognises. The time runs \
             from the enqueue or, on Dequeue, from the acknowledgement. If the answer is overdue or a rejection, an \
             alert goes to the port `overdue` if that is bound, and otherwise to the queue's alerts.",
        )
        .option("name", "The kind of answer, such as `response`.")
        .option("by", "The paths of the values that the answer must have. Each must have one.")
        .option("within", "How long the answer may take, such as `24h`.")
        .example(Example::new("{name: 'response', by: ['po'], within: '2d'}", r#"{"po":"PO7"}"#).gives(r#"{"po":"PO7"}"#))
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        check_name_and_key(&self.name, &self.by)
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        let key = key_of(message, &self.by)?;
        context.expect(message, &self.name, &key.iter().map(String::as_str).collect::<Vec<_>>(), self.within.0)
    }
}
