//! `std.Split`.

use message_transform_api::prelude::*;

use crate::compact::compact_length;
use crate::errors::{fail, require_single};
use crate::pairs::Pairs;
use crate::paths::records;

#[derive(Deserialize)]
pub(crate) struct Split {
    #[serde(default)]
    path: Path,
    #[serde(default)]
    carry: Pairs<Path, Path>,
    type_name: Option<String>,
}

fn carry(part: &mut Message, header: &[(&Path, Json)]) -> TransformResult {
    if !header.is_empty() && part.kind(Path::default())? != Some(Kind::Object) {
        return fail("only an object can take the values of `carry`");
    }
    if let Some((taken, _)) = header.iter().find(|(target, _)| part.exists(target).unwrap_or(false)) {
        return fail(format!("`carry` would overwrite its {taken}"));
    }
    header.iter().try_for_each(|(target, value)| part.set(target, value))
}

impl MessageTransform for Split {
    fn describe() -> Description {
        Description::new(
            "Makes a message of each element of an array. The rest of the payload is left behind, except for what \
             `carry` names. An empty array gives no message, and one that is missing fails.",
        )
        .option("path", "Where the array is, or several: `orders[*].lines`. An object there, or at a `[*]`, counts as one element. Default: the whole payload.")
        .option("carry", "Each new path in the element, with the path of its value in the payload. One that finds nothing is skipped.")
        .option("type_name", "The type name of the new messages. Default: that of the original.")
        .example(Example::new("{}", "[12.50,{\"a\":1}]").gives("12.50").gives("{\"a\":1}"))
        .example(
            Example::new("{path: 'lines', carry: {order: 'number'}}", r#"{"number":"PO7","lines":[{"sku":"A"},{"sku":"B"}]}"#)
                .gives(r#"{"sku":"A","order":"PO7"}"#)
                .gives(r#"{"sku":"B","order":"PO7"}"#),
        )
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        for (target, source) in &self.carry.0 {
            require_single("carry", target)?;
            require_single("carry", source)?;
        }
        Ok(())
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        if self.path.segments().is_empty() && message.kind(&self.path)? != Some(Kind::Array) {
            return fail("the payload is not an array; `path` says where one is");
        }
        let mut header = Vec::new();
        for (target, source) in &self.carry.0 {
            header.extend(message.get_optional::<Json>(source)?.map(|value| (target, value)));
        }
        for element in records(message, &self.path)? {
            let mut part = context.new_message()?;
            let mut text = message.get_json_text(element)?;
            if compact_length(&text).is_none() {
                text = message.get_json(element)?.to_string().into_bytes();
            }
            part.set_bytes(&text)?;
            if let Some(name) = &self.type_name {
                part.set_type_name(name)?;
            }
            match carry(&mut part, &header) {
                Ok(()) => context.emit(part)?,
                Err(error) => {
                    part.set_bytes(&text)?;
                    context.reject(part, format!("{}: {error}", message.path_of(element)?))?;
                }
            }
        }
        message.discard()
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{apply, assert_fails, rule};

    #[test]
    fn every_way_to_name_the_elements_gives_them_all() {
        let input = r#"{"orders":[{"lines":[[1],2]},{"lines":[]},{"lines":{"only":3}}]}"#;
        for path in ["orders[*].lines", "orders[*].lines[*]"] {
            assert_eq!(apply("Split", &format!("{{path: '{path}'}}"), input), "[1]\n2\n{\"only\":3}");
        }
    }

    #[test]
    fn each_element_is_written_compactly() {
        let input = r#"[{"a":[1,2]},{"a": 1},{"a":1,"a":2},["\u00e9"],"[x]"]"#;
        assert_eq!(apply("Split", "{path: '[*]'}", input), "{\"a\":[1,2]}\n{\"a\":1}\n{\"a\":2}\n[\"é\"]\n\"[x]\"");
    }

    #[test]
    fn a_wrong_path_loses_no_message() {
        for (config, reason) in [("{path: 'line'}", "no line"), ("{path: 'a'}", "a is not an array"), ("{}", "`path`")]
        {
            assert_fails(&rule("Split", config), r#"{"a":null}"#, reason);
        }
    }

    #[test]
    fn an_element_that_cannot_carry_goes_to_the_error_port_as_it_was() {
        let chain = rule("Split", "{path: 'lines', carry: {id: 'id', 'head.id': 'id'}, type_name: 'Line'}");
        let input = r#"{"id":1,"lines":[{"id":2},3,{"head":4},{}]}"#;
        assert_fails(&chain, input, "lines[0]: `carry` would overwrite its id");
        let run = chain.ports("{error: 'bad'}").run(input).unwrap();
        assert_eq!(run.port("error"), [r#"{"id":2}"#, "3", r#"{"head":4}"#]);
        assert_eq!(run.texts(), [r#"{"id":1,"head":{"id":1}}"#]);
        assert_eq!(run.outputs[3].envelope.type_name.as_deref(), Some("Line"));
    }
}
