//! The flags that name a queue and fill an envelope.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use message_transform::{Key, NewMessage, QueueInfo, QueueName, RoutingKeys};
use message_transform_api::did_you_mean;

use crate::args::values;

#[derive(Args)]
pub struct QueueArgs {
    /// The queue's name, such as inbox/Orders
    pub queue: String,
    /// The value chain that owns the queue
    #[arg(long, value_name = "ID", default_value = "1", allow_negative_numbers = true)]
    pub value_chain: i64,
}

impl QueueArgs {
    pub fn name(&self) -> QueueName {
        QueueName::new(self.value_chain, &self.queue)
    }
}

/// ``"; did you mean `x`?"`` or nothing, for a queue that is not among `known`.
pub fn queue_hint(wanted: &QueueName, known: &[QueueInfo]) -> String {
    let names = known.iter().map(|queue| &queue.name);
    match names.clone().find(|other| other.name == wanted.name) {
        Some(other) => format!("; did you mean `--value-chain {}`?", other.value_chain),
        None => did_you_mean(&wanted.name, names.filter(|it| it.value_chain == wanted.value_chain).map(|it| &it.name)),
    }
}

/// A queue for people: its value chain is named unless it is the default.
pub fn queue_text(queue: &QueueName) -> String {
    match queue.value_chain {
        1 => queue.name.clone(),
        other => format!("{} (value chain {other})", queue.name),
    }
}

#[derive(Args)]
pub struct EnvelopeArgs {
    /// Who sends it
    #[arg(long)]
    sender: Option<String>,
    /// The sender's id for it. A repeat from that sender is refused as a duplicate
    #[arg(long)]
    pub id: Option<String>,
    /// The queue fills the outbound routing keys rather than the inbound ones
    #[arg(long)]
    outbound: bool,
    /// Messages of one queue that share this key are delivered strictly in order
    #[arg(long, value_name = "KEY")]
    pub order_key: Option<String>,
    /// The name of its type
    #[arg(long, value_name = "NAME")]
    type_name: Option<String>,
    /// Its file name [default: that of FILE]
    #[arg(long, value_name = "NAME")]
    file_name: Option<String>,
    /// A metadata entry, which may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::pair)]
    metadata: Vec<(String, String)>,
    /// A value by which it can be found, such as po=4500012345. It may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::pair)]
    reference: Vec<(String, String)>,
    #[command(flatten)]
    keys: KeyArgs,
}

impl EnvelopeArgs {
    /// A message with this envelope and no payload yet, for an input called `file_name` (empty if it has no name).
    pub fn message(&self, queue: QueueName, file_name: &str) -> NewMessage {
        let text = |value: &Option<String>| value.clone().unwrap_or_default();
        let message = NewMessage::new(queue, Vec::new())
            .sender(text(&self.sender))
            .id(text(&self.id))
            .order_key(text(&self.order_key))
            .type_name(text(&self.type_name))
            .file_name(self.file_name.as_deref().unwrap_or(file_name));
        let message = self.metadata.iter().fold(message, |message, (name, value)| message.metadata(name, value));
        let message = self.reference.iter().fold(message, |message, (name, value)| message.reference(name, value));
        let message = self.keys.0.iter().fold(message, |message, (key, value)| message.key(*key, value));
        if self.outbound { message.outbound() } else { message }
    }
}

/// A flag for each routing key: those that were given, with their values.
pub struct KeyArgs(pub Vec<(Key, String)>);

impl FromArgMatches for KeyArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |key: Key| Some((key, matches.get_one::<String>(key.name())?.clone()));
        Ok(Self(Key::ALL.into_iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|keys| *self = keys)
    }
}

impl Args for KeyArgs {
    fn augment_args(command: Command) -> Command {
        command.args(Key::ALL.map(|key| {
            Arg::new(key.name())
                .long(key.name().replace('_', "-"))
                .value_name(if key.is_integer() { "ID" } else { "TEXT" })
                .value_parser(move |text: &str| RoutingKeys::default().set(key, text).map(|()| text.to_owned()))
                .help_heading("Routing keys")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
