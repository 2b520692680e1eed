//! A function of one of the declared services, such as a query.

mod cursor;
mod destination;
mod outbox;
mod rows;

use anyhow::{Context, Result};
use message_transform::ServiceDeclaration;
use message_transform_api::did_you_mean;
use serde::Deserialize;

use crate::{Kind, Open, OptionInfo, Options};

const OPTIONS: &[OptionInfo] = &[
    OptionInfo::required("service", "One of `[[services]]`, of the queue's value chain."),
    OptionInfo::required("function", "One of its functions."),
];

const OF_SOURCE: &[OptionInfo] = &[
    OptionInfo::optional(
        "cursor",
        "",
        "The column that the rows are ordered by, or a list. The function gets the values to go on after, as `:cursor` \
         and under the columns' names.",
    ),
    OptionInfo::optional("start", "0", "The cursor's first value, or a list."),
    OptionInfo::optional(
        "mark",
        "",
        "In place of a cursor, a function that is called with each row once it is queued.",
    ),
    OptionInfo::optional("id", "The column `id`, or else all", "The column that tells rows apart, or a list."),
    OptionInfo::optional("payload", "The row as JSON", "The column that has the payload."),
    OptionInfo::optional("limit", "500", "What the function gets as `:limit`."),
    OptionInfo::optional("poll", "`5s`", "The wait after a call that gave no new row."),
];

pub(super) const SOURCE: Kind = Kind {
    name: "service",
    summary: "Enqueues a message for each row that [a service's function](streams.md#services) gives.",
    options: &[OPTIONS, OF_SOURCE],
    open: Open::Source(rows::open),
};

pub(super) const DESTINATION: Kind = Kind {
    name: "service",
    summary: "Calls [a service's function](streams.md#services) for each message.",
    options: &[OPTIONS],
    open: Open::Destination { open: destination::open, batch: 64 },
};

#[derive(Clone)]
struct Function {
    service: ServiceDeclaration,
    name: String,
    text: String,
}

impl Function {
    fn open(options: &Options) -> Result<Self> {
        #[derive(Deserialize)]
        struct Settings {
            service: String,
            function: String,
        }
        let Settings { service, function } = options.read()?;
        let declared = options.environment.services.iter().filter(|it| it.value_chain == options.queue.value_chain);
        let unknown = || {
            format!("no service `{service}` is declared{}", did_you_mean(&service, declared.clone().map(|it| &it.name)))
        };
        let service = declared.clone().find(|it| it.name == service).with_context(unknown)?.clone();
        Ok(Self { text: service.function_text(&function)?.to_owned(), service, name: function })
    }

    /// Whether its statement or request names this parameter.
    fn takes(&self, parameter: &str) -> bool {
        let is_at = |(at, _): (usize, &str)| {
            let ends = !self.text[at + parameter.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_');
            ends && self.text[..at].ends_with([':', '{'])
        };
        self.text.match_indices(parameter).any(is_at)
    }

    fn check(&self) -> Result<()> {
        Ok(self.service.connect().map(drop)?)
    }
}
