//! Opens the connectors that the settings describe.

pub(crate) mod common;
#[cfg(feature = "queue")]
pub(crate) mod forwards;
mod table;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, anyhow, bail, ensure};
use message_transform::variables::Secrets;
use message_transform::{ConnectorInfo, Direction, OutputMessage, QueueName, RoutingKeys};
use sha2::{Digest, Sha256};
use table::ConnectorTable;
use toml::Table;

use crate::{Destination, Environment, Kind, Open, Source};

/// Sources and destinations that are open, and not yet running.
#[derive(Default)]
pub struct Connectors {
    pub(crate) sources: Vec<OpenSource>,
    /// Each queue's, in the order in which they are matched.
    pub(crate) destinations: BTreeMap<QueueName, Vec<OpenDestination>>,
    /// What will need attention, such as a certificate that is about to expire.
    pub warnings: Vec<String>,
}

pub(crate) struct OpenSource {
    pub info: ConnectorInfo,
    pub secrets: Secrets,
    /// A reload leaves a source running if this is the same.
    pub settings: String,
    default_name: String,
    exclusive: Option<String>,
    pub source: Box<dyn Source>,
}

pub(crate) struct OpenDestination {
    pub info: ConnectorInfo,
    pub secrets: Secrets,
    pub keys: RoutingKeys,
    pub batch_sizes: RangeInclusive<usize>,
    pub workers: Vec<Box<dyn Destination>>,
}

/// A connector, and why it cannot connect, if it cannot.
pub type TestResult = (ConnectorInfo, Option<String>);

impl Connectors {
    /// Checks the tables and opens each with its kind. It creates missing folders, and connects to nothing.
    pub fn open(
        kinds: &[Kind],
        sources: Vec<Table>,
        destinations: Vec<Table>,
        environment: &Environment,
    ) -> Result<Self> {
        let mut connectors = Self::default();
        for (direction, tables) in [(Direction::Source, sources), (Direction::Destination, destinations)] {
            for (number, table) in (1..).zip(tables) {
                let place = format!("{direction} {number} of the settings");
                let table = ConnectorTable::read(table, direction, kinds, environment, &place);
                table.and_then(|table| connectors.add(table)).context(place)?;
            }
        }
        connectors.destinations.values_mut().for_each(|destinations| assign_lanes(destinations));
        Ok(connectors)
    }

    fn add(&mut self, ConnectorTable { kind, info, default_name, common, mut options }: ConnectorTable) -> Result<()> {
        let hidden = |error: anyhow::Error, secrets: &Secrets| anyhow!(secrets.hide(&format!("{error:#}")));
        let label = format!("the {} {}", info.direction, info.name);
        match kind.open {
            Open::Source(open) => {
                let is_twin =
                    |it: &&OpenSource| it.default_name == default_name && it.info.value_chain == info.value_chain;
                options.twins = self.sources.iter().filter(is_twin).count();
                let source = open(&mut options).map_err(|error| hidden(error, &options.secrets))?;
                let exclusive = options.exclusive.take();
                if let Some(what) =
                    exclusive.as_ref().filter(|_| self.sources.iter().any(|it| it.exclusive == exclusive))
                {
                    bail!("an earlier source takes {what}");
                }
                let settings = format!("{} {:?} {}", options.fingerprint, options.name, options.twins);
                self.sources.push(OpenSource {
                    info,
                    secrets: options.secrets,
                    settings,
                    default_name,
                    exclusive,
                    source,
                });
            }
            Open::Destination { open, batch } => {
                let earlier = self.destinations.entry(options.queue.clone()).or_default();
                ensure!(
                    !earlier.iter().any(|other| matches(&other.keys, &common.matches)),
                    "an earlier destination of its queue takes all that it matches; put the narrower first"
                );
                let factory = open(&mut options).map_err(|error| hidden(error, &options.secrets))?;
                earlier.push(OpenDestination {
                    info,
                    secrets: options.secrets,
                    keys: common.matches,
                    batch_sizes: 1..=common.batch.map_or(batch, |most| most.get().into()),
                    workers: (0..common.workers.map_or(1, |workers| workers.get())).map(|_| factory()).collect(),
                });
            }
        }
        self.warnings.extend(options.warnings.iter().map(|warning| format!("{label}: {warning}")));
        Ok(())
    }

    /// Has each connector with this name, or every one, connect and log in. No message moves.
    pub fn test<'a>(&'a mut self, name: Option<&'a str>) -> impl Iterator<Item = TestResult> {
        let is_wanted = move |info: &ConnectorInfo| name.is_none_or(|name| name == info.name);
        let result = |info: &ConnectorInfo, secrets: &Secrets, checked: Result<()>| {
            (info.clone(), checked.err().map(|error| secrets.hide(&format!("{error:#}"))))
        };
        let sources = self.sources.iter_mut().filter(move |it| is_wanted(&it.info));
        let destinations = self.destinations.values_mut().flatten().filter(move |it| is_wanted(&it.info));
        let sources = sources.map(move |it| result(&it.info, &it.secrets, it.source.check()));
        sources.chain(destinations.map(move |it| result(&it.info, &it.secrets, it.workers[0].check())))
    }

    /// The sources, and then the destinations.
    pub fn list(&self) -> impl Iterator<Item = &ConnectorInfo> {
        self.sources.iter().map(|it| &it.info).chain(self.destinations.values().flatten().map(|it| &it.info))
    }
}

/// Whether `keys` has every value that `wanted` has.
pub(crate) fn matches(wanted: &RoutingKeys, keys: &RoutingKeys) -> bool {
    wanted.iter().all(|(key, value)| keys.get(key) == Some(value))
}

/// Why a message fails for which [`matches`] holds of no destination.
pub(crate) fn unmatched(message: &OutputMessage) -> String {
    format!("no destination matches the routing keys of message {}", message.id)
}

/// A lane is named for the messages that it takes, so nodes with the same matches share it, also after a restart.
/// A queue's only destination needs none, since its messages can stay ready.
fn assign_lanes(destinations: &mut [OpenDestination]) {
    if destinations.len() == 1 {
        return;
    }
    let mut matches_so_far = Sha256::new();
    for destination in destinations {
        matches_so_far.update(serde_json::to_vec(&destination.keys).expect("keys are plain data"));
        let digest = matches_so_far.clone().finalize();
        destination.info.lane = Some(u32::from_le_bytes(*digest.first_chunk().expect("it has 32 bytes")).into());
    }
}
