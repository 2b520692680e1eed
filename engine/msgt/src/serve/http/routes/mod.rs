//! The operations, one file a subject.

mod attention;
mod connectors;
mod counters;
mod dequeue;
mod enqueue;
mod exchanges;
mod insight;
mod messages;
mod queues;
mod recovery;
mod resources;
mod rule_files;
mod rules;
mod settle;
mod status;
mod types;
mod wait;

use std::time::Duration;

use super::call::Call;
use super::problem::{Problem, Result};
use super::route::Route;

/// The most messages or verdicts in one request.
const MAX_BATCH: usize = 10_000;
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub fn all() -> Vec<Route> {
    let subjects = [
        enqueue::routes,
        dequeue::routes,
        settle::routes,
        queues::routes,
        messages::routes,
        exchanges::routes,
        recovery::routes,
        wait::routes,
        insight::routes,
        rules::routes,
        rule_files::routes,
        resources::routes,
        types::routes,
        counters::routes,
        connectors::routes,
        attention::routes,
        status::routes,
    ];
    subjects.into_iter().flat_map(|routes| routes()).collect()
}

fn wait_argument(call: &Call) -> Result<Duration> {
    let wait = call.arguments.duration("wait")?.unwrap_or_default();
    if wait > LONGEST_WAIT { Err(Problem::invalid("`wait` can be at most 5m")) } else { Ok(wait) }
}

/// What every subject uses.
mod prelude {
    pub use message_transform::Role;
    pub use serde_json::{Value, json};

    pub use super::super::arguments::{Argument, Arguments};
    pub use super::super::call::Call;
    pub use super::super::guard::Access;
    pub use super::super::problem::{Problem, Result};
    pub use super::super::route::Content::{self, Bytes, Json, List};
    pub use super::super::route::{Reply, Route};
    pub(crate) use crate::json;

    pub const QUEUE: Argument = Argument::text("queue", "The queue's name, such as inbox/Orders.").required();
}
