//! `std.Number`.

use message_transform_api::prelude::*;

use crate::errors::fail;
use crate::number::Num;
use crate::number::notation::Notation;
use crate::paths::OptionalPath;

#[derive(Deserialize)]
pub(crate) struct Number {
    paths: Vec<OptionalPath>,
    from: Option<Notation>,
    to: Option<Notation>,
}

impl Number {
    fn convert(&self, value: Json) -> TransformResult<Json> {
        let number = match (&value, &self.from) {
            (Json::Null, _) => return Ok(value),
            (Json::String(text), _) if text.is_empty() => return Ok(value),
            (Json::String(text), Some(notation)) => notation.read(text)?,
            (Json::String(text), None) => {
                Num::from_text(text).or_else(|why| fail(format!("{why}; `from` takes another notation")))?
            }
            (Json::Number(number), _) => Num::from_json(number.as_str())?,
            _ => return fail(format!("{} is not a number", value.brief())),
        };
        Ok(match &self.to {
            Some(notation) => notation.write(&number)?.into(),
            None => Json::Number(number.to_string().parse()?),
        })
    }
}

impl MessageTransform for Number {
    fn describe() -> Description {
        Description::new(
            "Reads and writes numbers with a stated decimal mark and grouping, such as `1.250,50`. It keeps every \
             digit, and fails on a value that does not fit. Null and the empty string stay as they are.",
        )
        .option("paths", "What to convert. A path that finds nothing is skipped.")
        .option(
            "from",
            "The notation of strings: `decimal` (`.` or `,`), and optionally `grouping` (a point, comma, space or \
             apostrophe), `indian` (groups as in `12,34,567`) and `negative` (`leading` by default, `trailing` or \
             `parentheses`). Default: a decimal point and no grouping. A JSON number is taken as it is.",
        )
        .option("to", "The notation to write, as for `from`. Default: a JSON number.")
        .example(
            Example::new("{paths: ['[*]'], from: {decimal: ',', grouping: '.'}}", r#"["1.250,50","-7",""]"#)
                .gives(r#"[1250.50,-7,""]"#),
        )
        .example(
            Example::new("{paths: ['[*]'], to: {decimal: ',', grouping: ' ', negative: 'trailing'}}", "[-1250.50,3]")
                .gives(r#"["1 250,50-","3"]"#),
        )
        .example(
            Example::new("{paths: ['net'], from: {decimal: ',', grouping: '.'}}", r#"{"net":"12.50"}"#)
                .fails(r#"net: "12.50" is not a number of the form -1.234.567,89"#),
        )
    }

    fn transform(&self, message: &mut Message, _: &mut MessageTransformContext) -> TransformResult {
        self.paths.iter().try_for_each(|path| {
            let path = path.checked(message)?;
            message.update(path, |value| self.convert(value))
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{apply, assert_config_refused, assert_fails, rule};

    #[test]
    fn only_a_string_is_in_the_notation() {
        let config = "{paths: ['[*]'], from: {decimal: ',', grouping: '.'}, to: {decimal: '.', grouping: ','}}";
        assert_eq!(apply("Number", config, r#"["1.250",1.250,null]"#), r#"["1,250","1.250",null]"#);
        assert_fails(&rule("Number", config), "[true]", "[0]: true is not a number");
        assert_fails(&rule("Number", "{paths: ['a']}"), r#"{"a":"1,5"}"#, "`from` takes another notation");
    }

    #[test]
    fn an_unclear_notation_refuses_the_rule() {
        for (notation, mention) in [
            ("{grouping: '.'}", "decimal"),
            ("{decimal: ',', grouping: ','}", "must differ"),
            ("{decimal: ',', grouping: '0'}", "a point, comma, space or apostrophe"),
            ("{decimal: ',', groupin: '.'}", "`grouping`"),
            ("{decimal: '.', indian: true}", "needs `grouping`"),
        ] {
            assert_config_refused("Number", &format!("{{paths: ['a'], from: {notation}}}"), mention);
        }
    }
}
