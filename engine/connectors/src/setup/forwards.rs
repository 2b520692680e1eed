//! Tells dry runs where the destinations would take a message, without opening any of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use message_transform::{Direction, Envelope, Forwarding, Hop, OutputMessage, QueueName, RoutingKeys};
use toml::Table;

use super::table::{ConnectorTable, read_common};
use super::{matches, unmatched};
use crate::Environment;
use crate::kinds::queue::{self, Forward};

/// Each queue's destinations, with what they match. Those of other kinds than `queue` have no forward.
struct Forwards(BTreeMap<QueueName, Vec<(RoutingKeys, Option<Forward>)>>);

/// For [`Engine::follow_forwards`](message_transform::Engine::follow_forwards). It needs no secret of any destination.
pub fn forwards(destinations: &[Table], environment: &Environment) -> Result<Arc<dyn Forwarding>> {
    let mut all = Forwards(BTreeMap::new());
    for (number, table) in (1..).zip(destinations) {
        let place = format!("destination {number} of the settings");
        let read = || {
            let common = read_common(table.clone(), Direction::Destination, environment, &place)?;
            let own = || {
                ConnectorTable::read(table.clone(), Direction::Destination, &[queue::DESTINATION], environment, &place)
            };
            let forward = (common.kind == queue::DESTINATION.name).then(|| own()?.options.read()).transpose()?;
            anyhow::Ok((common, forward))
        };
        let (common, forward) = read().with_context(|| place.clone())?;
        all.0.entry(common.queue()).or_default().push((common.matches, forward));
    }
    Ok(Arc::new(all))
}

impl Forwarding for Forwards {
    fn hop(&self, message: &OutputMessage, idempotency_key: &str) -> Hop {
        let Some(destinations) = self.0.get(&QueueName::from(&*message.envelope)) else { return Hop::Out };
        match destinations.iter().find(|(keys, _)| matches(keys, &message.envelope.keys)) {
            None => Hop::Fail(unmatched(message)),
            Some((_, None)) => Hop::Out,
            Some((_, Some(forward))) => match queue::circle(&message.envelope) {
                Some(reason) => Hop::Fail(reason),
                None => Hop::Forward(Box::new(forward.submission(message, idempotency_key))),
            },
        }
    }

    fn origin(&self, envelope: &Envelope) -> Option<i64> {
        let own = self.0.iter().filter(|(queue, _)| queue.value_chain == envelope.value_chain);
        let mut forwards = own.flat_map(|(_, destinations)| destinations).filter_map(|(_, forward)| forward.as_ref());
        queue::origin(envelope).filter(|_| forwards.any(|forward| forward.to == envelope.queue))
    }
}
