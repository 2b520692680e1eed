//! `std.Lookup`.

use std::collections::HashMap;
use std::sync::Arc;

use message_transform_api::Segment;
use message_transform_api::prelude::*;

use crate::errors::{VENDOR, blame, fail};
use crate::formats::encoding::Encoding;
use crate::pairs::Pairs;
use crate::paths::OptionalPath;
use crate::tables::keys::{EnvelopeField, KeyPart, text_of};
use crate::tables::{Reading, Table};

/// How many of a service's answers a stream remembers.
const MAX_REMEMBERED: usize = 10_000;

#[derive(Deserialize)]
struct Options {
    paths: Vec<Path>,
    table: Option<Json>,
    key: Option<String>,
    #[serde(default)]
    fields: Pairs<String, Path>,
    #[serde(default)]
    envelope: Pairs<String, EnvelopeField>,
    #[serde(default)]
    optional: Vec<String>,
    #[serde(default)]
    default_row: bool,
    column: Option<String>,
    encoding: Option<Encoding>,
    sheet: Option<String>,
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
    Inline(HashMap<String, Json>),
    Resource { table: Arc<Table>, column: Option<usize> },
    Service { service: String, function: String, parameter: String },
}

/// A path to codes, split into the objects that hold them and the keys of code and result.
struct CodePath {
    whole: OptionalPath,
    holders: Path,
    code: Path,
    target: Path,
    /// The rest of the key, for a table that is a resource, and whether each part may be missing.
    key_parts: Vec<(KeyPart, bool)>,
}

pub(crate) struct Lookup {
    places: Vec<CodePath>,
    source: Source,
    miss: Miss,
    default: Option<Json>,
}

impl Options {
    fn source(&mut self, setup: &Setup) -> TransformResult<Source> {
        let reading =
            Reading { encoding: self.encoding.take(), sheet: self.sheet.take(), default_row: self.default_row };
        if let Some(other) = self.optional.iter().find(|name| self.fields.0.iter().all(|(field, _)| field != *name)) {
            return fail(format!("optional: `{other}` is not in `fields`"));
        }
        let others = self.fields.0.iter().map(|(name, _)| name).chain(self.envelope.0.iter().map(|(name, _)| name));
        let keys: Vec<&str> =
            [self.key.as_deref().unwrap_or("code")].into_iter().chain(others.map(|it| &**it)).collect();
        let has_resource_options = keys.len() > 1
            || self.key.is_some()
            || self.column.is_some()
            || reading.default_row
            || reading.encoding.is_some()
            || reading.sheet.is_some();
        match (&self.table, self.service.take(), self.function.take(), self.parameter.take()) {
            (Some(Json::String(name)), None, None, None) => {
                let table = Table::open(setup, name, &keys, &reading)?;
                let column = self.column.as_ref().map(|label| table.column(label)).transpose()?;
                Ok(Source::Resource { table, column })
            }
            _ if has_resource_options => fail(
                "`key`, `fields`, `envelope`, `column`, `default_row`, `encoding` and `sheet` go only with a `table` that names a resource",
            ),
            (Some(Json::Object(entries)), None, None, None) => Ok(Source::Inline(entries.iter().cloned().collect())),
            (None, Some(service), Some(function), parameter) => {
                Ok(Source::Service { service, function, parameter: parameter.unwrap_or_else(|| "code".to_owned()) })
            }
            _ => fail("give either `table`, which is an object or names a resource, or `service` and `function`"),
        }
    }

    fn place(&self, path: &Path) -> TransformResult<CodePath> {
        let needs_holders = self.into.is_some() || !self.fields.0.is_empty();
        let (holders, code): (Path, Path) = match path.segments().split_last() {
            Some((last @ Segment::Key(_), holders)) if needs_holders => {
                (holders.iter().cloned().collect(), Path::from_iter([last.clone()]))
            }
            _ if self.into.is_none() => (path.clone(), Path::default()),
            _ => return fail(format!("paths: `{path}` does not end in a key, so `into` has no place beside it")),
        };
        let target =
            self.into.as_ref().map_or_else(|| code.clone(), |key| Path::from_iter([Segment::Key(key.clone())]));
        let of_payload = self
            .fields
            .0
            .iter()
            .map(|(name, path)| Ok((KeyPart::of_payload(path, &holders)?, self.optional.contains(name))));
        let of_envelope = self.envelope.0.iter().map(|(_, field)| Ok((KeyPart::Envelope(field.clone()), true)));
        let key_parts = of_payload.chain(of_envelope).collect::<TransformResult<_>>()?;
        Ok(CodePath { whole: path.clone().into(), holders, code, target, key_parts })
    }
}

impl Configure for Lookup {
    fn configure(setup: &Setup) -> TransformResult<Self> {
        let mut options: Options = setup.config()?;
        let places: Vec<_> = options.paths.iter().map(|path| options.place(path)).collect::<TransformResult<_>>()?;
        let source = options.source(setup)?;
        let Options { into, miss, default, .. } = options;
        if default.is_some() && matches!(miss, Some(Miss::Keep | Miss::Fail)) {
            return fail("`default` goes only with `miss: 'warn'`, or with no `miss`");
        }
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
        key: &[String],
        answers: &mut Answers,
        context: &mut MessageTransformContext,
    ) -> TransformResult<Option<Json>> {
        let (service, function, parameter) = match &self.source {
            Source::Inline(table) => return Ok(table.get(&key[0]).cloned()),
            Source::Resource { table, column } => {
                let whole =
                    |row| Json::Object(table.members(row).map(|(label, value)| (label.into(), value.into())).collect());
                return Ok(table
                    .find(key)?
                    .map(|row| column.map_or_else(|| whole(row), |column| row.cell(column).into())));
            }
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

    fn missed(&self, message: &mut Message, node: Node, code: &Json, key: &[String]) -> TransformResult<Option<Json>> {
        let wanted = || match &self.source {
            Source::Resource { table, .. } => table.describe(key.iter().map(String::as_str)),
            _ => code.brief(),
        };
        let error = |hint| blame(message, node, TransformError::failed(format!("{} has no entry{hint}", wanted())));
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
        .option("table", "Each code with its value, or the name of a resource: a CSV file or a workbook.")
        .option("key", "The resource's column that has the codes. Default `code`.")
        .option("fields", "Its further key columns, each with a path. `lines[*].unit` is that of the code's own line.")
        .option("optional", "The columns of `fields` whose path may find nothing, which then counts as null.")
        .option("envelope", "Its further key columns, each with `sender` or a field as in `std.Envelope`.")
        .option("column", "Its column that has the values. Default: the value is the whole row, as an object.")
        .option("default_row", "Whether a row whose key cells are all empty matches every key. Default: it is refused.")
        .option("encoding", "That of a CSV file, such as `windows-1252`. Default: by its byte order mark, else UTF-8.")
        .option("sheet", "That of a workbook, where several have the key's columns.")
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
                let parts = place.key_parts.iter().map(|(part, is_optional)| part.value(message, holder, *is_optional));
                let key = [text_of(&code)].into_iter().chain(parts).collect::<TransformResult<Vec<_>>>();
                let key = key.map_err(|error| blame(message, node, error))?;
                let value =
                    match self.find(&code, &key, answers, context).map_err(|error| blame(message, node, error))? {
                        None => self.missed(message, node, &code, &key)?,
                        found => found,
                    };
                value.map_or(Ok(()), |value| message.set(holder.at(&place.target), value))?;
            }
        }
        Ok(())
    }
}
