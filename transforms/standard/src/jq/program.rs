//! Running a program on a message.

use message_transform_api::prelude::*;

use super::compile::{Compiled, compile};
use super::interpreter::{Interpreter, Scope};
use super::lint::EmptyValue;
use super::value::{Stop, Value};
use super::{characters, json};
use crate::errors::fail;

pub(crate) const INPUT_OPTION: &str = "What `.` is: `json` (default), `text` (the payload as one string) or `none` (null, where only `$message` matters).";

/// How a payload becomes a program's input.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Input {
    #[default]
    Json,
    Text,
    None,
}

/// A message as programs see it.
pub(crate) struct Subject<'a> {
    message: &'a Message,
    value: Value,
}

impl Input {
    pub fn read(self, message: &Message) -> TransformResult<Subject<'_>> {
        let value = match self {
            Input::Json => {
                // The engine validates the payload once for the whole chain, with its own limits and error messages.
                let hint =
                    |error| TransformError::failed(format!("{error}; `input` lets a program take other payloads"));
                message.kind(Path::default()).map_err(hint)?;
                message.read_bytes(|bytes| {
                    json::read_valid(str::from_utf8(bytes)?)
                        .or_else(|why| fail(format!("the payload cannot be read: {why}")))
                })?
            }
            Input::Text => message.read_bytes(|bytes| match str::from_utf8(bytes) {
                Ok(text) => Ok(text.trim_start_matches('\u{feff}').into()),
                Err(_) => fail("the payload is not UTF-8; `std.Recode` converts it"),
            })?,
            Input::None => Value::Null,
        };
        Ok(Subject { message, value })
    }
}

pub(crate) struct Program(Compiled);

impl Program {
    /// The program that is written out in `option`, or else the one in a resource.
    pub(super) fn open(
        setup: &Setup,
        option: &str,
        text: Option<String>,
        resource: Option<String>,
    ) -> TransformResult<Self> {
        match (text, resource) {
            (Some(text), None) => compile(setup, None, &text).map_err(|error| error.at(option)),
            (None, Some(name)) => compile(setup, Some(&name), &setup.resource_text(&name)?),
            _ => fail(format!("give either `{option}` or `resource`")),
        }
        .map(Self)
    }

    pub(super) fn empty_values(&self) -> &[EmptyValue] {
        &self.0.empty_values
    }

    /// Hands each result to `take`. The program owns the input, so it can change it without a copy.
    pub(super) fn run(
        &self,
        Subject { message, value }: Subject,
        context: &mut MessageTransformContext,
        mut take: impl FnMut(Value) -> TransformResult,
    ) -> TransformResult {
        let envelope = match self.0.reads_envelope {
            true => json::read_valid(&message.envelope()?.to_string()).or_else(|why| fail(why.to_string()))?,
            false => Value::Null,
        };
        let (interpreter, mut ending) = (Interpreter::new(&self.0, context), Ok(()));
        let ran = interpreter.breakable(|label| {
            let mut emit = |value| {
                ending = take(value);
                if ending.is_ok() { Ok(()) } else { Err(Stop::Break(label)) }
            };
            interpreter.run(&self.0.main, &Scope::default().with_variable(envelope), value, &mut emit).map(Some)
        });
        match ran {
            Err(Stop::Error(Value::Text(reason))) => ending = fail(String::from(reason)),
            Err(Stop::Error(other)) => ending = fail(other.to_string()),
            Err(Stop::Break(_)) => ending = fail("the program broke out of a label that had ended"),
            Ok(_) => {}
        }
        characters::drop_indexes();
        interpreter.log.take().into_iter().for_each(|line| context.log(Level::Info, line));
        ending
    }

    /// Whether a condition holds. jq would take `"false"` and `0` as true; here they are errors.
    pub fn holds(&self, subject: &Subject, context: &mut MessageTransformContext) -> TransformResult<bool> {
        let mut verdict = None;
        self.run(Subject { message: subject.message, value: subject.value.clone() }, context, |value| {
            let holds = match value {
                Value::Bool(holds) => holds,
                Value::Null => false,
                other => return fail(format!("the condition gives {}, not true or false", other.brief())),
            };
            match verdict.replace(holds) {
                Some(_) => fail("the condition gives several results; combine them with `any` or `all`"),
                None => Ok(()),
            }
        })?;
        Ok(verdict == Some(true))
    }
}
