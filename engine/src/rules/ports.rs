//! The queues that a rule binds its ports to.

use message_transform_api::{Json, Key, did_you_mean};

use crate::{Envelope, QueueName, RoutingKeys, RuleDefinition};

/// Where the records go that a rule fails for good.
pub(crate) const ERROR_PORT: &str = "error";

#[derive(Clone, Debug, Default)]
pub(crate) struct Ports(Vec<(String, Binding)>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Binding {
    queue: String,
    outbound: Option<bool>,
    /// `Some("")` clears the key.
    keys: Vec<(Key, String)>,
}

impl Ports {
    pub fn parse(text: Option<&str>) -> Result<Self, String> {
        let Some(text) = text.filter(|text| !text.trim().is_empty()) else { return Ok(Self::default()) };
        let Json::Object(ports) = Json::from_json5(text).map_err(|error| format!("Ports is {error}"))? else {
            return Err("Ports must look like {error: 'inbox/errors'}".to_owned());
        };
        let bind = |(name, target): (String, Json)| match Binding::parse(target) {
            Ok(binding) => Ok((name, binding)),
            Err(why) => Err(format!("port `{name}`: {why}")),
        };
        ports.into_iter().map(bind).collect::<Result<_, _>>().map(Self)
    }

    pub fn get(&self, port: &str) -> Option<&Binding> {
        self.0.iter().find(|(name, _)| name == port).map(|(_, binding)| binding)
    }
}

impl RuleDefinition {
    /// Each port with its queue. There are none if Ports cannot be read.
    #[doc(hidden)]
    pub fn port_queues(&self) -> Vec<(String, String)> {
        let Ports(bound) = Ports::parse(self.ports.as_deref()).unwrap_or_default();
        bound.into_iter().map(|(port, binding)| (port, binding.queue)).collect()
    }
}

impl Binding {
    fn parse(target: Json) -> Result<Self, String> {
        let options = match target {
            Json::Object(options) => options,
            queue => vec![("queue".to_owned(), queue)],
        };
        let mut binding = Self::default();
        for (name, value) in options {
            let text =
                || value.as_text().map(str::to_owned).ok_or_else(|| format!("{name}: {} is not text", value.brief()));
            match (name.as_str(), Key::named(&name)) {
                ("queue", _) => binding.queue = text()?,
                ("outbound", _) => binding.outbound = Some(value.to().map_err(|error| format!("outbound: {error}"))?),
                (_, Some(key)) => {
                    let text = if value == Json::Null { String::new() } else { text()? };
                    RoutingKeys::default().set(key, &text).map_err(|error| error.to_string())?;
                    binding.keys.push((key, text));
                }
                _ => {
                    let known = Key::ALL.map(Key::name).into_iter().chain(["queue", "outbound"]);
                    return Err(format!("unknown option `{name}`{}", did_you_mean(&name, known)));
                }
            }
        }
        QueueName::check(&binding.queue).map_err(|error| error.to_string()).map(|()| binding)
    }

    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// Gives an envelope back what [`Binding::apply`] replaced, as `original` has it.
    pub fn undo(&self, envelope: &mut Envelope, original: &Envelope) {
        let queue_keys = match envelope.outbound {
            true => [Key::OutboundQueueName, Key::OutboundQueueValueChainId],
            false => [Key::InboundQueueName, Key::InboundQueueValueChainId],
        };
        for key in self.keys.iter().map(|(key, _)| *key).chain(queue_keys) {
            envelope.keys.set(key, original.keys.get(key).unwrap_or_default()).expect("the original has that value");
        }
        envelope.queue.clone_from(&original.queue);
        envelope.outbound = original.outbound;
    }

    /// Moves an envelope to the bound queue. The queue's keys follow, and the others are inherited.
    pub fn apply(&self, envelope: &mut Envelope) {
        envelope.queue.clone_from(&self.queue);
        envelope.outbound = self.outbound.unwrap_or(envelope.outbound);
        envelope.fill_queue_keys(true);
        for (key, value) in &self.keys {
            envelope.keys.set(*key, value).expect("checked when the binding was read");
        }
    }
}
