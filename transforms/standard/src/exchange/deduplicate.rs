//! `std.Deduplicate`.

use std::time::Duration;

use message_transform_api::prelude::*;

use super::{Period, key_of};
use crate::errors::{VENDOR, require_single};

const PORT: &str = "duplicate";
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Deserialize)]
pub(crate) struct Deduplicate {
    #[serde(default)]
    by: Vec<Path>,
    window: Option<Period>,
    name: Option<String>,
}

#[derive(Deserialize)]
struct InQueue {
    queue: String,
}

impl MessageTransform for Deduplicate {
    fn describe() -> Description {
        Description::new(
            "Stops a message whose content has been seen in its queue from its sender. The repeat goes to the port \
             `duplicate` if that is bound, and is otherwise filtered, with the status `DUPLICATE`. A message that fails \
             or is rejected does not count as seen, and a retry or a replay is no repeat of itself.",
        )
        .option("by", "The paths whose values identify a document. Each must have one. Default: the whole payload.")
        .option("window", "How long a document counts as seen. Default `7d`.")
        .option("name", "Rules with one name share what they have seen, whatever the queue and the sender.")
        .example(Example::new("{by: ['buyer', 'po'], window: '90d'}", r#"{"buyer":"A","po":7}"#).gives(r#"{"buyer":"A","po":7}"#))
        .example(Example::new("{by: ['po']}", r#"{"order":7}"#).fails("po has no value"))
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        self.by.iter().try_for_each(|path| require_single("by", path))
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        let values = key_of(message, &self.by)?;
        let scope = match &self.name {
            Some(name) => vec![name.clone()],
            None => vec![
                serde_json::from_str::<InQueue>(&message.envelope()?.to_string())?.queue,
                message.sender()?.unwrap_or_default(),
            ],
        };
        // Without `name`, two rules of one chain that go by different paths keep apart.
        let paths: Vec<String> = self.by.iter().filter(|_| self.name.is_none()).map(Path::to_string).collect();
        let mut key = serde_json::to_vec(&("std.Deduplicate", context.stage().to_string(), scope, paths, &values))?;
        if self.by.is_empty() {
            key.extend(message.to_bytes()?);
        }
        if context.mark(message, key, self.window.map_or(WEEK, |window| window.0))? {
            return Ok(());
        }
        let what = if values.is_empty() { "this payload".to_owned() } else { values.join(", ") };
        message
            .add_status(Severity::Warning, Status::new(VENDOR, "DUPLICATE", format!("{what} has been seen before")))?;
        set_aside(message, context)
    }
}

/// Takes a repeat out of the flow.
pub(crate) fn set_aside(message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
    if context.binds(PORT) { context.emit_to(PORT, message.take()?) } else { message.discard() }
}
