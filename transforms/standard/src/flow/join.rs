//! `std.Join`.

use indexmap::IndexMap;
use message_transform_api::Segment;
use message_transform_api::prelude::*;

use crate::errors::{VENDOR, check_size, fail, require_single};
use crate::exchange::References;

/// Statuses are limited, since there may be a warning for each of a million rows.
const MAX_STATUSES: usize = 100;

#[derive(Deserialize)]
pub(crate) struct Join {
    path: Option<Path>,
    #[serde(default)]
    by: Vec<Path>,
    separator: Option<String>,
    #[serde(default)]
    strict: bool,
    #[serde(skip)]
    limit: usize,
}

pub(crate) struct Group {
    /// The first message, for its envelope.
    first: Message,
    payload: Vec<u8>,
    statuses: Vec<Status>,
    own_statuses: usize,
    statuses_left_out: u64,
    references: References,
}

impl Group {
    fn add_statuses(&mut self, statuses: Vec<Status>) {
        for status in statuses {
            match self.statuses.contains(&status) {
                true => {}
                false if self.statuses.len() < MAX_STATUSES => self.statuses.push(status),
                false => self.statuses_left_out += 1,
            }
        }
    }
}

impl Join {
    fn finish(&self, group: Group) -> TransformResult<Message> {
        let Group { first: mut message, payload, statuses, own_statuses, statuses_left_out, references } = group;
        references.give_to(&mut message)?;
        let (mut before, mut after) = (String::new(), String::new());
        if self.separator.is_none() {
            for step in self.path.iter().flat_map(Path::segments) {
                if let Segment::Key(key) = step {
                    before += &format!("{{{}:", Json::from(key.as_str()));
                    after.push('}');
                }
            }
            before.push('[');
            after.insert(0, ']');
        }
        message.set_bytes([before.as_bytes(), &payload, after.as_bytes()].concat())?;
        message.clear_line()?;
        for status in statuses.into_iter().skip(own_statuses) {
            message.add_status_quietly(status.severity, status)?;
        }
        if statuses_left_out > 0 {
            let text = format!("{statuses_left_out} more statuses of the joined messages are left out");
            message.add_status(Severity::Warning, Status::new(VENDOR, "STATUSES_LEFT_OUT", text))?;
        }
        Ok(message)
    }
}

impl StreamTransform for Join {
    /// The groups in the order of their first messages, by the JSON of their `by` values.
    type State = IndexMap<Vec<String>, Group>;

    fn describe() -> Description {
        Description::new(
            "Joins the messages of one stream into a JSON array, such as the rows that an earlier rule split from a \
             file. Messages that were enqueued separately share a stream only in a queue's batch. The result has the \
             envelope of the first, and up to 100 different statuses and 500 references of them all. If a record of the stream went to an `error` port, or to \
             another with an error status, every result gets the warning `INCOMPLETE`, since any may lack it.",
        )
        .option("path", "Puts the array into an object, at this path of keys. Default: the array is the payload.")
        .option("by", "Paths to group by, which every message must have. Each group becomes one message.")
        .option("separator", "Joins the payloads as they are, with this text between them, and makes no array.")
        .option(
            "strict",
            "Sends an incomplete result to this rule's `error` port, or fails the stream if that is unbound.",
        )
        .example(Example::new("{path: 'order.lines'}", r#"{"sku":"A"}"#).gives(r#"{"order":{"lines":[{"sku":"A"}]}}"#))
    }

    fn init(&mut self, setup: &Setup) -> TransformResult {
        self.limit = setup.max_payload();
        if self.path.is_some() && self.separator.is_some() {
            return fail("give `path` or `separator`, not both");
        }
        if self.path.iter().flat_map(Path::segments).any(|step| !matches!(step, Segment::Key(_))) {
            return fail("path: use keys only, such as `order.lines`");
        }
        self.by.iter().try_for_each(|path| require_single("by", path))
    }

    fn start(&self, _: &mut MessageTransformContext) -> TransformResult<Self::State> {
        Ok(IndexMap::new())
    }

    fn transform(
        &self,
        groups: &mut Self::State,
        message: &mut Message,
        _: &mut MessageTransformContext,
    ) -> TransformResult {
        let key = self.by.iter().map(|path| Ok(message.get_json(path)?.to_string())).collect::<TransformResult<_>>()?;
        let (payload, separator) = match &self.separator {
            Some(separator) => (message.to_bytes()?, separator.as_bytes()),
            None => (message.to_json()?.to_string().into_bytes(), b",".as_slice()),
        };
        let statuses = message.statuses()?;
        let Some(group) = groups.get_mut::<Vec<String>>(&key) else {
            let mut first = message.take()?;
            first.set_bytes("")?;
            let (own_statuses, references) = (statuses.len(), References::of(&first)?);
            groups.insert(key, Group { first, payload, own_statuses, statuses, statuses_left_out: 0, references });
            return Ok(());
        };
        // The fault is not this record's, so it must not go to the error port and leave a short result.
        check_size(group.payload.len() + separator.len() + payload.len(), self.limit)
            .map_err(|error| TransformError::rollback(Status::new(VENDOR, "TOO_LARGE", error)))?;
        group.payload.extend_from_slice(separator);
        group.payload.extend_from_slice(&payload);
        group.add_statuses(statuses);
        group.references.gather(message)?;
        message.discard()
    }

    fn end(&self, groups: &mut Self::State, context: &mut MessageTransformContext) -> TransformResult {
        let mut results = groups.drain(..).map(|(_, group)| self.finish(group));
        let shortfall = match context.rejected() {
            0 => return results.try_for_each(|result| context.emit(result?)),
            1 => "the result may be incomplete: 1 record was rejected".to_owned(),
            count => format!("the result may be incomplete: {count} records were rejected"),
        };
        if self.strict {
            return results.try_for_each(|result| context.reject(result?, &shortfall));
        }
        let status = Status::new(VENDOR, "INCOMPLETE", format!("{shortfall}; `strict` rejects such a result"));
        context.log(Level::Warning, status.to_string());
        results.try_for_each(|result| {
            let mut result = result?;
            result.add_status_quietly(Severity::Warning, status.clone())?;
            context.emit(result)
        })
    }
}

#[cfg(test)]
mod tests {
    use message_transform::testing::Harness;

    use crate::testing::{assert_fails, rule, statuses};

    fn rows_then(config: &str) -> Harness {
        rule("CsvToJson", "{split: true}").rule("std.Join", config)
    }

    #[test]
    fn groups_come_in_the_order_of_their_first_rows() {
        let run = rows_then("{by: ['po'], path: 'lines'}").run("po,n\nB,1\nA,2\nB,3\n").unwrap();
        let wanted = [r#"{"lines":[{"po":"B","n":"1"},{"po":"B","n":"3"}]}"#, r#"{"lines":[{"po":"A","n":"2"}]}"#];
        assert_eq!(run.texts(), wanted);
        assert_eq!(run.outputs[0].envelope.line, None);
        assert_fails(&rows_then("{by: ['order']}"), "po,n\nB,1\n", "order is missing");
    }

    const ONE_BAD_ROW: &str = "po,n\nA,1\nA,2,50\nB,3\n";

    fn sound_rows_then(config: &str) -> Harness {
        rule("CsvToJson", "{split: true}").ports("{error: 'bad'}").rule("std.Join", config)
    }

    fn codes(chain: &Harness, input: &str) -> Vec<Vec<String>> {
        let run = chain.run(input).unwrap();
        let onward = run.outputs.iter().filter(|output| output.port.is_none());
        onward.map(|output| output.envelope.statuses.iter().map(|status| status.code.clone()).collect()).collect()
    }

    #[test]
    fn every_result_is_marked_if_a_record_was_rejected() {
        let chain = sound_rows_then("{by: ['po']}");
        assert_eq!(codes(&chain, ONE_BAD_ROW), [["INCOMPLETE"]; 2]);
        assert!(
            statuses(&chain.run(ONE_BAD_ROW).unwrap())[1]
                .ends_with("1 record was rejected; `strict` rejects such a result")
        );
        assert_eq!(codes(&chain, "po,n\nA,1\n"), [[""; 0]]);

        let validated = rule("Split", "{}").rule("std.Validate", "{schema: {maximum: 1}, port: 'bad'}");
        assert_eq!(codes(&validated.ports("{bad: 'q'}").rule("std.Join", "{}"), "[1,2]"), [["INCOMPLETE"]]);
        let without_key = rule("Split", "{}").rule("std.Join", "{by: ['po']}").ports("{error: 'q'}");
        assert_eq!(codes(&without_key, r#"[{"po":1},{}]"#), [["INCOMPLETE"]]);
    }

    #[test]
    fn a_rejection_after_the_join_marks_no_other_result() {
        let chain = rows_then("{by: ['po']}").rule("std.Validate", "{schema: {minItems: 2}}").ports("{error: 'bad'}");
        assert_eq!(codes(&chain, "po\nA\nB\nB\n"), [[""; 0]]);
    }

    #[test]
    fn strict_lets_no_incomplete_result_go_on() {
        assert_fails(&sound_rows_then("{strict: true}"), ONE_BAD_ROW, "1 record was rejected");
        let run = sound_rows_then("{strict: true}").ports("{error: 'bad'}").run(ONE_BAD_ROW).unwrap();
        assert_eq!(run.port("error"), ["A,2,50", r#"[{"po":"A","n":"1"},{"po":"B","n":"3"}]"#]);
        assert!(run.texts().is_empty());
        assert_eq!(sound_rows_then("{strict: true}").run("n\n1\n").unwrap().texts(), [r#"[{"n":"1"}]"#]);
    }

    #[test]
    fn the_result_has_the_references_of_all_up_to_a_limit() {
        let chain = rule("Split", "{}").rule("std.Envelope", "{fields: {'references.n': '.'}}").rule("std.Join", "{}");
        let count = |last: u32| {
            chain.run(format!("{:?}", Vec::from_iter(1..=last))).unwrap().outputs[0].envelope.references["n"].len()
        };
        assert_eq!([count(3), count(2000)], [3, 500]);
    }

    #[test]
    fn a_separator_joins_any_bytes_and_no_rows_give_no_message() {
        let chain = rule("Split", "{}").rule("std.Join", r"{separator: '\n'}");
        assert_eq!(chain.run("[1.0,\"a\"]").unwrap().texts(), ["1.0\n\"a\""]);
        assert!(chain.run("[]").unwrap().outputs.is_empty());
    }

    #[test]
    fn statuses_are_kept_up_to_a_limit() {
        let chain = rule("Split", "{}").rule("std.Validate", "{schema: {maximum: 0}, warn: true}");
        let numbers: Vec<u32> = [1, 1].into_iter().chain(1..=103).collect();
        let run = chain.rule("std.Join", "{}").run(format!("{numbers:?}")).unwrap();
        let statuses = &run.outputs[0].envelope.statuses;
        assert_eq!(statuses.len(), 101);
        assert!(statuses[100].text.starts_with("3 more"));
    }

    #[test]
    fn too_large_a_result_fails_the_stream_rather_than_its_last_rows() {
        let chain = rows_then("{}").ports("{error: 'bad'}").max_payload(40);
        assert_fails(&chain, "amount\n1\n2\n3\n4\n", "over the payload limit");
    }
}
