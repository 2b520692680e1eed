//! Running a program on a message.

use std::cell::RefCell;

use jaq_core::data::HasLut;
use jaq_core::{Ctx, DataT, Lut, Vars};
use message_transform_api::prelude::*;

use super::compile::{Compiled, compile};
use super::lint::EmptyValue;
use super::value::Value;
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
                    json::read(bytes).or_else(|why| fail(format!("the payload cannot be read: {why}")))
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

/// Ties the interpreter to our values and to [`Run`].
pub(super) struct Interpreter;

impl DataT for Interpreter {
    type V<'a> = Value;
    type Data<'a> = &'a Run<'a>;
}

/// What built-in functions can reach while a program runs.
pub(super) struct Run<'a> {
    pub program: &'a Compiled,
    pub context: &'a MessageTransformContext,
    /// What `debug` was given.
    pub log: RefCell<Vec<String>>,
}

impl<'a> HasLut<'a, Interpreter> for &'a Run<'a> {
    fn lut(&self) -> &'a Lut<Interpreter> {
        &self.program.filter.lut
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
            true => json::read(message.envelope()?.to_string().as_bytes()).or_else(|why| fail(why.to_string()))?,
            false => Value::Null,
        };
        let run = Run { program: &self.0, context, log: RefCell::default() };
        let start = Ctx::<Interpreter>::new(&run, Vars::new([envelope]));
        let ending = self.0.filter.id.run((start, value)).try_for_each(|result| match result {
            Ok(value) => take(value),
            Err(exception) => fail(match exception.get_err().map(jaq_core::Error::into_val) {
                Ok(Value::Text(reason)) => reason.into(),
                Ok(other) => other.to_string(),
                Err(_) => "the program broke out of a label that had ended".to_owned(),
            }),
        });
        characters::drop_indexes();
        run.log.take().into_iter().for_each(|line| context.log(Level::Info, line));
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
