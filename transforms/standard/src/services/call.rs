//! `std.Call`.

use message_transform_api::Segment;
use message_transform_api::prelude::*;

use crate::errors::{blame, fail, require_single};
use crate::pairs::Pairs;
use crate::paths::OptionalPath;

/// How many parameters an error lists.
const MAX_LISTED: usize = 5;

#[derive(Deserialize)]
pub(crate) struct Call {
    service: String,
    function: String,
    parameters: Option<Pairs<String, Path>>,
    each: Option<OptionalPath>,
    #[serde(default)]
    carry: Pairs<String, Path>,
    #[serde(default)]
    values: Pairs<String, Json>,
    #[serde(default)]
    optional: Vec<String>,
    idempotency_key: Option<String>,
    into: Option<Path>,
    #[serde(default)]
    expect: Rows,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rows {
    #[default]
    Any,
    One,
    AtMostOne,
}

impl Call {
    fn read(&self, message: &Message, from: Node, paths: &Pairs<String, Path>) -> TransformResult<Vec<(String, Json)>> {
        let read = |(name, path): &(String, Path)| match message.get_optional(from.at(path))? {
            Some(value) => Ok((name.clone(), value)),
            None if self.optional.contains(name) => Ok((name.clone(), Json::Null)),
            None => fail(format!("{path} is missing; list `{name}` in `optional` to pass null")),
        };
        paths.0.iter().map(read).collect()
    }

    /// The parameters that come from the payload. Those in `values` are left out, since one may be a secret.
    fn list(&self, own: &[(String, Json)], shared: &[(String, Json)]) -> String {
        let carried = &shared[self.values.0.len()..];
        let own = own.iter().filter(|(name, _)| shared.iter().all(|(other, _)| other != name));
        let listed = own.chain(carried).take(MAX_LISTED).map(|(name, value)| format!("{name:.80} = {}", value.brief()));
        listed.collect::<Vec<_>>().join(", ")
    }

    fn call(
        &self,
        message: &mut Message,
        node: Node,
        shared: &[(String, Json)],
        key: Option<(String, Json)>,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        let mut parameters = match &self.parameters {
            Some(paths) => self.read(message, node, paths)?,
            None => match message.get_json(node)? {
                Json::Object(members) => members,
                other => return fail(format!("{} has no members to pass; set `parameters`", other.brief())),
            },
        };
        // A call that expects a row is a lookup, and its errors say what it looked for.
        let sought = (!matches!(self.expect, Rows::Any)).then(|| self.list(&parameters, shared));
        let with_sought = |error: TransformError| match sought.as_deref() {
            None | Some("") => error,
            Some(sought) => error.at(format_args!("looking up {sought}")),
        };
        // The rule's own values outrank members of the payload.
        for (name, value) in shared.iter().cloned().chain(key) {
            parameters.retain(|(given, _)| *given != name);
            parameters.push((name, value));
        }
        for name in &self.optional {
            if !parameters.iter().any(|(given, _)| given == name) {
                parameters.push((name.clone(), Json::Null));
            }
        }
        let mut rows = context.call(&self.service, &self.function, Json::Object(parameters)).map_err(with_sought)?;
        let result = match (&self.expect, rows.len()) {
            (Rows::Any, _) => Json::Array(rows),
            (Rows::One, 1) | (Rows::AtMostOne, 0 | 1) => rows.pop().unwrap_or_default(),
            (_, count) => {
                let reason = format!("`{}` gave {count} rows, which `expect` does not allow", self.function);
                return fail(reason).map_err(with_sought);
            }
        };
        self.into.as_ref().map_or(Ok(()), |into| message.set(node.at(into), result))
    }
}

impl MessageTransform for Call {
    fn describe() -> Description {
        Description::new(
            "Calls a function of a service. In a database it runs in the stream's transaction, which commits only if \
             the whole stream succeeds. The queue's own write comes after that, so a call may be repeated: pass \
             `idempotency_key` where that matters.",
        )
        .option("service", "The service's name.")
        .option("function", "Its function.")
        .option("parameters", "Each parameter with the path of its value. Default: the members of the payload.")
        .option("each", "Calls once for each value that this finds, such as `lines[*]`. `parameters` and `into` start there.")
        .option("carry", "Like `parameters`, but the paths start at the payload even with `each`.")
        .option("values", "Each parameter with a fixed value.")
        .option("optional", "The parameters that are null where they are missing. Any other fails.")
        .option("idempotency_key", "A parameter to get a key that names this call, and is the same on a retry.")
        .option("into", "Where the result goes. Default: nowhere.")
        .option("expect", "How many rows: `any` (default) gives an array of rows, `one` gives the row, `at_most_one` the row or null. Other counts fail.")
        .example(
            Example::new("{service: 'erp', function: 'book', parameters: {total: 'sums.gross'}}", r#"{"sums":{}}"#)
                .fails("sums.gross is missing"),
        )
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        let mut paths = self.parameters.iter().chain([&self.carry]).flat_map(|pairs| &pairs.0);
        paths.try_for_each(|(name, path)| require_single(name, path))?;
        if let Some(OptionalPath { path, .. }) = &self.each
            && !path.segments().is_empty()
            && !path.segments().contains(&Segment::Each)
        {
            return fail(format!("each: `{path}` is one value; its elements are `{path}[*]`"));
        }
        self.into.iter().try_for_each(|into| require_single("into", into))
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        let mut shared = self.values.0.clone();
        for root in message.select(Path::default())? {
            shared.extend(self.read(message, root, &self.carry)?);
        }
        let whole = Path::default();
        let each = self.each.as_ref().map_or(Ok(&whole), |each| each.checked(message))?;
        for (at, node) in message.select(each)?.into_iter().enumerate() {
            let key =
                self.idempotency_key.clone().map(|name| (name, format!("{}-{at}", context.idempotency_key()).into()));
            self.call(message, node, &shared, key, context).map_err(|error| blame(message, node, error))?;
        }
        Ok(())
    }
}
