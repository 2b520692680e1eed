//! `msgt queues`.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use message_transform::{BatchInfo, Engine, QueueInfo, QueueName, State};
use message_transform_api::did_you_mean;

use crate::args::envelope::{QueueArgs, queue_hint, queue_text};
use crate::args::globals::Globals;
use crate::args::queue_settings::{self, QueueSettingsArgs};
use crate::args::values::duration_text;
use crate::json;
use crate::print::output::{self, JsonFlag, printable};
use crate::print::report::{self, Exit};

/// List, configure and pause queues
#[derive(Subcommand)]
pub enum Queues {
    /// List the queues, with their messages by state
    List {
        /// Only those of this value chain
        #[arg(long, value_name = "ID", allow_negative_numbers = true)]
        value_chain: Option<i64>,
        #[command(flatten)]
        form: JsonFlag,
    },
    Set(Box<Set>),
    /// List the batches that have not left yet
    Batches(JsonFlag),
    /// Make a queue's open batches due now
    Flush(QueueArgs),
    /// Stop delivering from a queue. It still accepts messages
    Pause(QueueArgs),
    /// Deliver from a paused queue again
    Resume(QueueArgs),
}

/// Create a queue or change its settings, and show them
#[derive(Args)]
#[command(after_help = "Examples:
  msgt queues set inbox/Orders --max-attempts 10 --backoff 30s
  msgt queues set outbox/Invoices --keep-delivered --require-class std.JsonToX12
  msgt queues set outbox/Invoices --batch-at '0 17 * * *' --batch-zone Europe/Berlin --batch-by sender
  msgt queues set inbox/Orders --depends-on inbox/Items --alerts alerts")]
pub struct Set {
    #[command(flatten)]
    queue: QueueArgs,
    #[command(flatten)]
    settings: QueueSettingsArgs,
}

impl Queues {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let engine = globals.engine()?;
        match self {
            Queues::List { value_chain, form } => {
                let mut queues = engine.queues()?;
                queues.retain(|queue| value_chain.is_none_or(|wanted| wanted == queue.name.value_chain));
                if form.json { output::json_lines(queues.iter().map(json::queue)) } else { list(&queues) }
            }
            Queues::Set(set) => set.run(&engine),
            Queues::Batches(form) if form.json => {
                output::json_lines(engine.batches()?.iter().map(json::exchanges::batch))
            }
            Queues::Batches(_) => list_batches(&engine.batches()?),
            Queues::Flush(queue) => match engine.flush(queue.name())? {
                1 => output::line("1 batch is due"),
                count => output::line(format_args!("{count} batches are due")),
            },
            Queues::Pause(queue) => set_paused(&engine, &queue, true),
            Queues::Resume(queue) => set_paused(&engine, &queue, false),
        }?;
        Ok(Exit::Done)
    }
}

fn list(queues: &[QueueInfo]) -> Result<()> {
    let states: Vec<String> = State::ALL.iter().map(|state| state.name().to_uppercase()).collect();
    let header: Vec<&str> =
        ["QUEUE"].into_iter().chain(states.iter().map(String::as_str)).chain(["OLDEST READY"]).collect();
    let row = |queue: &QueueInfo| {
        let name = queue_text(&queue.name) + if queue.settings.paused { " (paused)" } else { "" };
        let age = queue.oldest_ready.map(|age| duration_text(Duration::from_secs(age.as_secs())));
        [name].into_iter().chain(queue.counts.values().map(u64::to_string)).chain([output::or_blank(age)]).collect()
    };
    output::table(&header, queues.iter().map(row))
}

fn list_batches(batches: &[BatchInfo]) -> Result<()> {
    let row = |batch: &BatchInfo| {
        let without_time = if batch.is_open { "when full" } else { "as its first message" };
        let due = batch.due_at.map_or_else(|| without_time.to_owned(), output::time);
        vec![
            batch.id.to_string(),
            queue_text(&batch.queue),
            batch.members.to_string(),
            batch.first_message.to_string(),
            due,
        ]
    };
    output::table(&["BATCH", "QUEUE", "MEMBERS", "FIRST MESSAGE", "DUE"], batches.iter().map(row))
}

fn set_paused(engine: &Engine, queue: &QueueArgs, paused: bool) -> Result<()> {
    let (name, known) = (queue.name(), engine.queues()?);
    let text = queue_text(&name);
    ensure!(known.iter().any(|queue| queue.name == name), "there is no queue {text}{}", queue_hint(&name, &known));
    engine.configure_queue(&name, |settings| settings.paused = paused)?;
    output::line(format_args!("{} is {}", printable(&text), if paused { "paused" } else { "delivering" }))
}

impl Set {
    fn run(self, engine: &Engine) -> Result<()> {
        let names = self.settings.depends_on.iter().flatten().filter(|name| !name.is_empty());
        let mut new_queues = Vec::new();
        for queue in names.map(|name| QueueName::new(self.queue.value_chain, name)) {
            new_queues.extend(engine.queue_settings(&queue)?.is_none().then_some(queue));
        }
        let settings = engine.configure_queue(self.queue.name(), |settings| self.settings.change(settings))?;
        // A mistyped name would otherwise make a dependency that never blocks.
        new_queues.iter().for_each(|it| {
            report::warning(format_args!("there was no queue {}, so it has been created", queue_text(it)))
        });
        if self.settings.require_class.is_some() {
            let known: Vec<String> = engine.classes().into_iter().map(|class| class.name).collect();
            for class in settings.required_classes.iter().filter(|class| !known.contains(class)) {
                report::warning(format_args!("no library here has the class `{class}`{}", did_you_mean(class, &known)));
            }
        }
        let label = |key: &str| match key {
            "require_class" => "Required classes".to_owned(),
            _ => key[..1].to_uppercase() + &key[1..].replace('_', " "),
        };
        let own = queue_settings::fields(&settings)
            .into_iter()
            .filter(|(key, _)| *key != "alert_after" || settings.alerts.is_some());
        let all = [("queue", queue_text(&self.queue.name()))]
            .into_iter()
            .chain(own)
            .chain([("paused", settings.paused.to_string())]);
        output::fields(all.map(|(key, value)| (label(key), value)))
    }
}
