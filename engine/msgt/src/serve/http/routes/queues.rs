//! Lists and configures queues.

use message_transform::{QueueInfo, QueueName};

use super::prelude::*;
use crate::args::queue_settings::QueueSettingsArgs;
use crate::print::output::brief;
use crate::serve::metrics::{self, SLOT_SECONDS, SLOTS};

const SETTINGS: [Argument; 18] = [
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
    Argument::text("depends_on", "A queue whose older messages must be finished first. Empty lifts that.").repeated(),
    Argument::integer("batch_size", "Deliver messages together, once there are this many. 0 lifts that."),
    Argument::text("batch_wait", "Deliver messages together, once the first is this old. 0 lifts that."),
    Argument::text("batch_at", "Deliver messages together at the times of this cron expression. Empty lifts that."),
    Argument::text("batch_zone", "The time zone of `batch_at`."),
    Argument::text("batch_by", "An envelope field in which a batch's members are equal.").repeated(),
    Argument::text("alerts", "The queue that gets the alerts about this one. Empty lifts that."),
    Argument::text("alert_after", "How long it may be stuck, or a connector down, before that is an alert."),
    Argument::text("expect_every", "Raise an alert if nothing arrives for this long. 0 lifts that."),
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
    let mut changes = Vec::new();
    for key in QueueSettingsArgs::keys().iter().filter(|key| given.text(key).is_some()) {
        let mut values: Vec<String> = given.all(key).map(str::to_owned).collect();
        let read = QueueSettingsArgs::of_one(key, &values).or_else(|why| {
            // Here a duration may also be a number of seconds.
            values.iter_mut().for_each(|value| value.push('s'));
            QueueSettingsArgs::of_one(key, &values).or(Err(why))
        });
        let shown = brief(given.text(key).unwrap_or_default(), 60);
        changes.push(read.map_err(|why| Problem::invalid(format_args!("`{key}` is `{shown}`: {why}")))?);
    }
    call.engine().configure_queue(&name, |settings| changes.iter().for_each(|change| change.change(settings)))?;
    find(&call, &name)
}

fn set_paused(call: &Call, paused: bool) -> Result<Reply> {
    let name = call.queue()?;
    // A mistyped name must not look like a queue that was paused.
    find(call, &name)?;
    call.engine().configure_queue(&name, |settings| settings.paused = paused)?;
    find(call, &name)
}
