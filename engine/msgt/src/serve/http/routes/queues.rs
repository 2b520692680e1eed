//! Lists and configures queues.

use message_transform::{QueueInfo, QueueName};

use super::prelude::*;
use crate::serve::metrics::{self, SLOT_SECONDS, SLOTS};

const SETTINGS: [Argument; 9] = [
    QUEUE,
    Argument::integer("max_attempts", "How often a message is tried before it fails."),
    Argument::text("backoff", "The first wait after a failed attempt, such as 30s."),
    Argument::text("max_backoff", "The longest wait between attempts. 0 lifts it."),
    Argument::text("lease", "How long a silent consumer keeps a message."),
    Argument::text("retention", "How long done messages and the journal are kept."),
    Argument::text("duplicate_window", "How long a repeat of a sender's id is refused."),
    Argument::flag("keep_delivered", "Keep the bytes that went out."),
    Argument::text("require_class", "Hold a message whose Dequeue chain has none of these. Empty lifts that.")
        .repeated(),
];

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("listQueues", "GET /v1/queues", list, List("queues", "Queue"))
            .summary("List the queues, with their messages by state.")
            .role(Role::Monitor),
        Route::new("throughput", "GET /v1/throughput", throughput, Json("Throughput"))
            .summary("What passed through this server in the last 15 minutes, by queue.")
            .role(Role::Monitor),
        Route::new("setQueue", "POST /v1/queues/set", set, Json("Queue"))
            .summary("Create a queue or change its settings.")
            .takes(SETTINGS),
        Route::new("pauseQueue", "POST /v1/queues/pause", |call| set_paused(&call, true), Json("Queue"))
            .summary("Stop delivering from a queue. It still accepts messages.")
            .takes([QUEUE]),
        Route::new("resumeQueue", "POST /v1/queues/resume", |call| set_paused(&call, false), Json("Queue"))
            .summary("Deliver from a paused queue again.")
            .takes([QUEUE]),
    ]
}

pub fn visible(call: &Call) -> Result<Vec<QueueInfo>> {
    Ok(call.engine().queues()?.into_iter().filter(|queue| call.reaches_queue(&queue.name)).collect())
}

fn list(call: Call) -> Result<Reply> {
    Reply::list("queues", visible(&call)?.iter().map(json::queue))
}

fn throughput(call: Call) -> Result<Reply> {
    let (last, tables) = (metrics::slot_start(), call.server.node.metrics.tables());
    let first = last - (SLOTS - 1) * SLOT_SECONDS;
    let queues = tables.queues.iter().filter(|(name, _)| call.reaches_queue(name)).map(|(name, queue)| {
        let slots: Vec<_> = queue.recent.iter().filter(|slot| (first..=last).contains(&slot.start)).collect();
        json::merged(json!({"slots": slots}), name)
    });
    Reply::json(
        json!({"first": first, "last": last, "slot_seconds": SLOT_SECONDS, "queues": queues.collect::<Vec<_>>()}),
    )
}

fn find(call: &Call, name: &QueueName) -> Result<Reply> {
    let queue = visible(call)?.into_iter().find(|queue| queue.name == *name);
    Reply::json(json::queue(
        &queue.ok_or_else(|| Problem::not_found(format_args!("there is no queue `{:.200}`", name.name)))?,
    ))
}

fn set(call: Call) -> Result<Reply> {
    let (name, given) = (call.queue()?, &call.arguments);
    let (max_attempts, keep_delivered) = (given.parse("max_attempts")?, given.parse("keep_delivered")?);
    let (backoff, lease) = (given.duration("backoff")?, given.duration("lease")?);
    let (retention, window) = (given.duration("retention")?, given.duration("duplicate_window")?);
    let max_backoff = given.duration("max_backoff")?;
    call.engine().configure_queue(&name, |settings| {
        for (setting, new) in [
            (&mut settings.backoff, backoff),
            (&mut settings.lease, lease),
            (&mut settings.retention, retention),
            (&mut settings.duplicate_window, window),
        ] {
            *setting = new.unwrap_or(*setting);
        }
        settings.max_backoff = max_backoff.or(settings.max_backoff).filter(|longest| !longest.is_zero());
        settings.max_attempts = max_attempts.unwrap_or(settings.max_attempts);
        settings.keep_delivered = keep_delivered.unwrap_or(settings.keep_delivered);
        if given.text("require_class").is_some() {
            settings.required_classes =
                given.all("require_class").filter(|it| !it.is_empty()).map(str::to_owned).collect();
        }
    })?;
    find(&call, &name)
}

fn set_paused(call: &Call, paused: bool) -> Result<Reply> {
    let name = call.queue()?;
    // A mistyped name must not look like a queue that was paused.
    find(call, &name)?;
    call.engine().configure_queue(&name, |settings| settings.paused = paused)?;
    find(call, &name)
}
