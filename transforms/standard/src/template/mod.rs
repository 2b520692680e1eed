//! `std.Template`.

mod escape;
mod filters;
mod includes;
mod lines;
mod operators;
mod rewrite;
#[cfg(test)]
mod tests;
mod text;
mod values;

use std::collections::BTreeSet;
use std::io;

use escape::Escape;
use message_transform_api::prelude::*;
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior, Value};

use crate::errors::{check_size, fail};

/// What errors call a template that stands in the Config.
const NAME: &str = "template";

#[derive(Deserialize)]
struct Options {
    template: Option<String>,
    resource: Option<String>,
    escape: Escape,
    fuel: Option<u64>,
}

pub(crate) struct Template {
    environment: Environment<'static>,
    name: String,
    escape: Escape,
    /// The names that it may read. Only those are prepared.
    variables: BTreeSet<String>,
    limit: usize,
}

fn explain(error: minijinja::Error) -> TransformError {
    // An error in an included template comes wrapped in one about the `include`.
    let mut error = &error;
    while let (ErrorKind::BadInclude | ErrorKind::EvalBlock, Some(inner)) =
        (error.kind(), std::error::Error::source(error).and_then(|source| source.downcast_ref()))
    {
        error = inner;
    }
    let reason = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => "the template ran out of `fuel`".to_owned(),
        (ErrorKind::InvalidOperation, Some(detail)) => detail.to_owned(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    let name = error.name().unwrap_or(NAME);
    let place = error.line().map_or(name.to_owned(), |line| format!("{name} line {line}"));
    TransformError::failed(reason).at(place)
}

impl Configure for Template {
    fn configure(setup: &Setup) -> TransformResult<Self> {
        let Options { template, resource, escape, fuel } = setup.config()?;
        let (name, source) = match (template, resource) {
            (Some(template), None) => (NAME.to_owned(), template),
            (None, Some(name)) => setup.resource_text(&name).map(|source| (name, source))?,
            _ => return fail("give either `template` or `resource`"),
        };
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build();
        let syntax = syntax.map_err(explain)?;
        let mut environment = Environment::new();
        environment.set_syntax(syntax);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_debug(true);
        environment.set_fuel(Some(fuel.unwrap_or(10_000_000)));
        environment.set_auto_escape_callback(move |_| match escape {
            Escape::None => AutoEscape::None,
            _ => AutoEscape::Custom(NAME.into()),
        });
        environment.set_formatter(move |out, state, value| escape.write(out, state, value));
        operators::add_to(&mut environment);
        filters::add_to(&mut environment, escape);
        text::add_to(&mut environment, escape);
        let mut variables = BTreeSet::new();
        let mut known = BTreeSet::from([name.clone()]);
        let mut pending = vec![(name.clone(), source)];
        while let Some((name, source)) = pending.pop() {
            variables.extend(add_template(&mut environment, &name, &source)?);
            for (other, line) in includes::names(&name, &source, environment.syntax().clone())? {
                if known.insert(other.clone()) {
                    let source =
                        setup.resource_text(&other).map_err(|error| error.at(format!("{name} line {line}")))?;
                    pending.push((other, source));
                }
            }
        }
        Ok(Self { environment, name, escape, variables, limit: setup.max_payload() })
    }
}

/// Gives the names that it may read.
fn add_template(environment: &mut Environment, name: &str, source: &str) -> TransformResult<BTreeSet<String>> {
    // Syntax errors are reported for the text as it was written.
    environment.template_from_named_str(name, source).map_err(explain)?;
    rewrite::check_filters(name, source, environment)?;
    let source = lines::with_line_feeds_kept(source).map_err(explain)?;
    let exact = rewrite::with_exact_operators(&source, environment.syntax().clone()).map_err(explain)?;
    environment.add_template_owned(name.to_owned(), exact).map_err(explain)?;
    Ok(environment.get_template(name).map_err(explain)?.undeclared_variables(false).into_iter().collect())
}

/// Collects output, and fails just past a limit.
struct Capped<'a>(&'a mut Vec<u8>, usize);

impl io::Write for Capped<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend_from_slice(bytes);
        if self.0.len() > self.1 { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes.len()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl MessageTransform for Template {
    const RUNS_PROGRAM: bool = true;

    fn describe() -> Description {
        Description::new(
            "Replaces the payload with text from a Jinja template. The template sees the JSON payload as `payload` \
             and the envelope as `message`. Numbers are exact, and a value that is missing is an error.",
        )
        .option("template", "The template. It can include, import and extend resources.")
        .option("resource", "The name of a resource that has the template instead.")
        .option("escape", "The format that values are escaped for: `xml`, `html`, `json`, `csv`, `spreadsheet` or `none`.")
        .option("fuel", "How much work one message may take, in steps or 64 bytes of text. Default 10 million.")
        .example(
            Example::new(
                "{escape: 'xml', template: '<line net=\"{{ payload.price * payload.qty }}\">{{ payload.name }}</line>'}",
                r#"{"name":"Nuts & bolts","price":12.50,"qty":3}"#,
            )
            .gives(r#"<line net="37.50">Nuts &amp; bolts</line>"#),
        )
        .example(Example::new("{escape: 'none', template: 'Dear {{ payload.name }}'}", "{}").fails("template line 1: undefined value"))
    }

    fn transform(&self, message: &mut Message, _: &mut MessageTransformContext) -> TransformResult {
        let mut variables = Vec::new();
        for name in &self.variables {
            match name.as_str() {
                "payload" => variables.push(("payload", values::from_json(message.to_json()?)?)),
                "message" => variables.push(("message", values::from_json(message.envelope()?)?)),
                _ => {}
            }
        }
        let template = self.environment.get_template(&self.name).map_err(explain)?;
        let mut text = Vec::new();
        let rendered = template.render_captured_to(Value::from_pairs(variables), Capped(&mut text, self.limit));
        check_size(text.len(), self.limit)?;
        rendered.map_err(explain)?;
        if self.escape == Escape::Json
            && let Err(why) = serde_json::from_slice::<serde::de::IgnoredAny>(&text)
        {
            return fail(format!("the result is not JSON: {why}; a value is written with its own quotes"));
        }
        message.set_bytes(text)
    }
}
