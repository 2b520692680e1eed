//! `std.Fulfil`.

use message_transform_api::Answer;
use message_transform_api::prelude::*;

use super::{check_name_and_key, key_of, text_at};
use crate::errors::{fail, require_single};

#[derive(Deserialize)]
pub(crate) struct Fulfil {
    name: String,
    by: Vec<Path>,
    status: Option<Path>,
    #[serde(default)]
    rejected: Vec<String>,
    reason: Option<Path>,
}

impl MessageTransform for Fulfil {
    fn describe() -> Description {
        Description::new(
            "Records the message as the answer to what `std.Expect` expected under this `name` and these values. With \
             fewer values, it answers all that start with them and have no answer yet, if there are any. If it answers nothing, one alert goes to the port \
             `unmatched` if that is bound, and otherwise to the queue's alerts. The message itself goes on.",
        )
        .option("name", "The kind of answer, as in the `std.Expect` rule.")
        .option("by", "The paths of the values, in the order of that rule's. Each must have one.")
        .option("status", "The path of the value that accepts or rejects. Default: every answer accepts.")
        .option("rejected", "The values of `status` that reject.")
        .option("reason", "The path of a text that is recorded with the answer.")
        .example(
            Example::new(
                "{name: 'response', by: ['order'], status: 'code', rejected: ['RJ']}",
                r#"{"order":"PO7","code":"RJ"}"#,
            )
            .gives(r#"{"order":"PO7","code":"RJ"}"#),
        )
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        if self.status.is_some() == self.rejected.is_empty() {
            return fail("give both `status` and `rejected`, or neither");
        }
        self.status.iter().try_for_each(|path| require_single("status", path))?;
        self.reason.iter().try_for_each(|path| require_single("reason", path))?;
        check_name_and_key(&self.name, &self.by)
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        let key = key_of(message, &self.by)?;
        let status = key_of(message, self.status.as_slice())?.pop();
        let reason = self.reason.as_ref().map(|path| text_at(message, path).map_err(|error| error.at(path)));
        let reason = reason.transpose()?.unwrap_or_default();
        let is_rejected = status.is_some_and(|status| self.rejected.iter().any(|it| it.eq_ignore_ascii_case(&status)));
        let answer = if is_rejected { Answer::Rejected(&reason) } else { Answer::Accepted(&reason) };
        context.fulfil(message, &self.name, &key.iter().map(String::as_str).collect::<Vec<_>>(), answer)
    }
}
