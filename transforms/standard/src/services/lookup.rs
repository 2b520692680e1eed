//! `std.Lookup`.

use std::collections::HashMap;

use message_transform_api::Segment;
use message_transform_api::prelude::*;

use crate::errors::{VENDOR, blame, fail};
use crate::paths::OptionalPath;

/// How many of a service's answers a stream remembers.
const MAX_REMEMBERED: usize = 10_000;

#[derive(Deserialize)]
struct Options {
    paths: Vec<Path>,
    table: Option<HashMap<String, Json>>,
    service: Option<String>,
    function: Option<String>,
    parameter: Option<String>,
    into: Option<String>,
    miss: Option<Miss>,
    #[serde(default, deserialize_with = "null_included")]
    default: Option<Json>,
}

fn null_included<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Miss {
    Fail,
    Keep,
    Warn,
}

enum Source {
    Table(HashMap<String, Json>),
    Service { service: String, function: String, parameter: String },
}

/// A path to codes, split into the objects that hold them and the keys of code and result.
struct CodePath {
    whole: OptionalPath,
    holders: Path,
    code: Path,
    target: Path,
}

pub(crate) struct Lookup {
    places: Vec<CodePath>,
    source: Source,
    miss: Miss,
    default: Option<Json>,
}

impl Configure for Lookup {
    fn configure(setup: &Setup) -> TransformResult<Self> {
        let Options { paths, table, service, function, parameter, into, miss, default } = setup.config()?;
        let source = match (table, service, function, parameter) {
            (Some(table), None, None, None) => Source::Table(table),
            (None, Some(service), Some(function), parameter) => {
                Source::Service { service, function, parameter: parameter.unwrap_or_else(|| "code".to_owned()) }
            }
            _ => return fail("give either `table`, or `service` and `function`"),
        };
        if default.is_some() && matches!(miss, Some(Miss::Keep | Miss::Fail)) {
            return fail("`default` goes only with `miss: 'warn'`, or with no `miss`");
        }
        let place = |path: Path| match (&into, path.segments().split_last()) {
            (None, _) => Ok(CodePath {
                whole: path.clone().into(),
                holders: path,
                code: Path::default(),
                target: Path::default(),
            }),
            (Some(key), Some((last @ Segment::Key(_), holders))) => Ok(CodePath {
                whole: path.clone().into(),
                holders: holders.iter().cloned().collect(),
                code: Path::from_iter([last.clone()]),
                target: Path::from_iter([Segment::Key(key.clone())]),
            }),
            _ => fail(format!("paths: `{path}` does not end in a key, so `into` has no place beside it")),
        };
        let places: Vec<_> = paths.into_iter().map(place).collect::<TransformResult<_>>()?;
        for (index, place) in places.iter().enumerate().filter(|_| into.is_some()) {
            if let Some(other) = places[..index].iter().find(|other| other.holders == place.holders) {
                let one = &other.whole.path;
                let other = &place.whole.path;
                return fail(format!("paths: `{one}` and `{other}` would share the key of `into`; give each a rule"));
            }
        }
        let miss = miss.unwrap_or(if default.is_some() { Miss::Keep } else { Miss::Fail });
        Ok(Self { places, source, miss, default })
    }
}

type Answers = HashMap<String, Json>;

impl Lookup {
    fn find(
        &self,
        code: &Json,
        answers: &mut Answers,
        context: &mut MessageTransformContext,
    ) -> TransformResult<Option<Json>> {
        let text = match code {
            Json::Bool(value) => value.to_string(),
            other => other.to()?,
        };
        let (service, function, parameter) = match &self.source {
            Source::Table(table) => return Ok(table.get(&text).cloned()),
            Source::Service { service, function, parameter } => (service, function, parameter),
        };
        // A database may tell 7 from "7".
        let key = code.to_string();
        if let Some(answer) = answers.get(&key) {
            return Ok(Some(answer.clone()));
        }
        let called = context.call(service, function, Json::Object(vec![(parameter.clone(), code.clone())]));
        let mut rows = called.map_err(|error| error.at(format_args!("looking up {}", code.brief())))?;
        let answer = match rows.pop() {
            None => return Ok(None),
            Some(_) if !rows.is_empty() => return fail(format!("{} has {} entries", code.brief(), rows.len() + 1)),
            Some(Json::Object(mut columns)) if columns.len() == 1 => columns.remove(0).1,
            Some(row) => row,
        };
        if answers.len() == MAX_REMEMBERED {
            answers.clear();
        }
        answers.insert(key, answer.clone());
        Ok(Some(answer))
    }

    fn missed(&self, message: &mut Message, node: Node, code: &Json) -> TransformResult<Option<Json>> {
        let error = |hint| blame(message, node, TransformError::failed(format!("{} has no entry{hint}", code.brief())));
        match self.miss {
            Miss::Fail => return Err(error("; `miss` or `default` would let it pass")),
            Miss::Warn => message.add_status(Severity::Warning, Status::new(VENDOR, "NO_ENTRY", error("")))?,
            Miss::Keep => {}
        }
        Ok(self.default.clone())
    }
}

impl StreamTransform for Lookup {
    type State = Answers;

    fn describe() -> Description {
        Description::new(
            "Translates codes by a table or a service. A code is compared as text, exactly: `7` is `\"7\"` but not \
             `\"07\"`. Null stays. A stream remembers what a service found, so a code that repeats costs one call.",
        )
        .option("paths", "Where the codes are. A path that finds nothing is skipped.")
        .option("table", "Each code with its value.")
        .option("service", "A service to ask instead.")
        .option(
            "function",
            "Its function. No row is a miss and several fail. A row of one column gives that value; a wider one, an object.",
        )
        .option("parameter", "The name under which the function gets the code. Default `code`.")
        .option("into", "Puts the value under this key beside the code. Default: it replaces the code.")
        .option("miss", "For a code with no entry: `fail` (default), `keep`, or `warn`, which adds a `NO_ENTRY` status.")
        .option("default", "The value for a code with no entry, which then does not fail.")
        .example(
            Example::new("{paths: ['lines[*].unit'], table: {EA: 'PCE', KG: 'KGM'}}", r#"{"lines":[{"unit":"KG"}]}"#)
                .gives(r#"{"lines":[{"unit":"KGM"}]}"#),
        )
        .example(
            Example::new("{paths: ['[*].tax'], into: 'rate', table: {S: 0.190}, default: null}", r#"[{"tax":"S"},{"tax":"X"}]"#)
                .gives(r#"[{"tax":"S","rate":0.190},{"tax":"X","rate":null}]"#),
        )
        .example(Example::new("{paths: ['unit'], table: {EA: 'PCE'}}", r#"{"unit":"BX"}"#).fails(r#"unit: "BX" has no entry"#))
    }

    fn start(&self, _: &mut MessageTransformContext) -> TransformResult<Answers> {
        Ok(Answers::new())
    }

    fn transform(
        &self,
        answers: &mut Answers,
        message: &mut Message,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        for place in &self.places {
            place.whole.checked(message)?;
            for holder in message.select(&place.holders)? {
                let Some(node) = message.select(holder.at(&place.code))?.pop() else { continue };
                let code = message.get_json(node)?;
                if code == Json::Null {
                    continue;
                }
                let value = match self.find(&code, answers, context).map_err(|error| blame(message, node, error))? {
                    None => self.missed(message, node, &code)?,
                    found => found,
                };
                value.map_or(Ok(()), |value| message.set(holder.at(&place.target), value))?;
            }
        }
        Ok(())
    }
}
