//! Reads one `[[sources]]` or `[[destinations]]` table: finds its kind, and expands its variables.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use message_transform::variables::Secrets;
use message_transform::{ConnectorInfo, Direction};
use message_transform_api::did_you_mean;
use sha2::{Digest, Sha256};
use toml::{Table, Value};

use super::common::{self, Common};
use crate::kind::Variables;
use crate::kinds::LEFT_OUT;
use crate::{Environment, Kind, OptionInfo, Options, options};

pub struct ConnectorTable<'a> {
    pub kind: Kind,
    pub info: ConnectorInfo,
    /// The name that it has, or would have without one of its own.
    pub default_name: String,
    pub common: Common,
    pub options: Options<'a>,
}

impl<'a> ConnectorTable<'a> {
    /// `place` names the table in warnings.
    pub fn read(
        mut table: Table,
        direction: Direction,
        kinds: &[Kind],
        environment: &'a Environment,
        place: &str,
    ) -> Result<Self> {
        let written = table.clone();
        let mut expander = Expander { folder: &environment.folder, place, secrets: Secrets::default() };
        let shared = expander.take(&mut table, common::of(direction))?;
        let common: Common = options::read(shared.clone())?;
        // The queue and the envelope are stored and shown anyway, and hiding them would garble errors.
        expander.secrets = Secrets::default();

        let kind = find_kind(&common.kind, direction, kinds, LEFT_OUT)?;
        let described = kind.all_options();
        let own = expander.take(&mut table, &described)?;
        if let Some(unknown) = table.keys().next() {
            let known = described.iter().chain(common::of(direction)).map(|option| option.name);
            bail!("unknown field `{unknown}`{}", did_you_mean(unknown, known));
        }
        if let Some(missing) = described.iter().find(|it| it.default.is_none() && !own.contains_key(it.name)) {
            bail!("missing field `{}`", missing.name);
        }

        let queue = common.queue();
        let given_name = common.name.clone().filter(|name| !name.is_empty());
        let default_name = default_name(&kind, &queue.name, &written);
        let name = given_name.unwrap_or_else(|| default_name.clone());
        let mut info = ConnectorInfo::new(&name, kind.name, direction, &queue);
        info.forwards_to = own.get("to").filter(|_| kind.name == "queue").and_then(Value::as_str).map(str::to_owned);
        let unnamed: Vec<_> = shared.iter().chain(&own).filter(|(option, _)| *option != "name").collect();
        let options = Options {
            environment,
            name: common.name.clone(),
            queue,
            message: common.message(),
            fingerprint: hash(&unnamed, 16),
            sender: common.sender.clone(),
            order_key: common.order_key.clone(),
            exclusive: None,
            warnings: Vec::new(),
            twins: 0,
            secrets: expander.secrets,
            table: own,
        };
        Ok(Self { kind, info, default_name, common, options })
    }
}

/// Only the options that every kind has, so that the variables of the others need not be set.
#[cfg(feature = "queue")]
pub fn read_common(mut table: Table, direction: Direction, environment: &Environment, place: &str) -> Result<Common> {
    let mut expander = Expander { folder: &environment.folder, place, secrets: Secrets::default() };
    options::read(expander.take(&mut table, common::of(direction))?)
}

fn find_kind(name: &str, direction: Direction, kinds: &[Kind], left_out: &[&str]) -> Result<Kind> {
    if left_out.contains(&name) && kinds.iter().all(|kind| kind.name != name) {
        bail!("this build lacks the kind `{name}`: build or install it again with `--features {name}`");
    }
    let kinds = kinds.iter().filter(|kind| kind.direction() == direction);
    let known = || kinds.clone().map(|kind| kind.name).collect::<Vec<_>>().join(", ");
    kinds.clone().find(|kind| kind.name == name).copied().ok_or_else(|| anyhow!("`{name}` is no kind: use {}", known()))
}

/// It depends on no other table, and on no option that is tuned, so that a pause outlasts most edits.
fn default_name(kind: &Kind, queue: &str, written: &Table) -> String {
    let telling: Vec<&Value> = match kind.direction() {
        Direction::Source => {
            let required = kind.all_options().into_iter().filter(|option| option.default.is_none());
            required.filter_map(|option| written.get(option.name)).collect()
        }
        _ => written.get("match").into_iter().collect(),
    };
    let suffix = if telling.is_empty() { String::new() } else { format!("-{}", hash(&telling, 2)) };
    format!("{}-{queue}{suffix}", kind.name)
}

fn hash(value: &impl serde::Serialize, bytes: usize) -> String {
    hex::encode(&Sha256::digest(serde_json::to_vec(value).expect("settings are plain data"))[..bytes])
}

struct Expander<'a> {
    folder: &'a Path,
    place: &'a str,
    secrets: Secrets,
}

impl Expander<'_> {
    /// Takes these options out of the table, and expands their variables.
    fn take(&mut self, table: &mut Table, options: &[OptionInfo]) -> Result<Table> {
        let mut taken = Table::new();
        for option in options {
            if let Some(mut value) = table.remove(option.name) {
                self.expand(&mut value, option).with_context(|| format!("`{}`", option.name))?;
                taken.insert(option.name.to_owned(), value);
            }
        }
        Ok(taken)
    }

    fn expand(&mut self, value: &mut Value, option: &OptionInfo) -> Result<()> {
        match (value, option.variables) {
            (Value::String(text), Variables::Required) => *text = self.secrets.expand(text, self.folder)?,
            (Value::String(text), Variables::KeptIfUnset) => {
                let (expanded, kept) = self.secrets.expand_or_keep(text, self.folder)?;
                for why in kept {
                    tracing::warn!("{}: `{}` is taken as it is written: {why}", self.place, option.name);
                }
                *text = expanded;
            }
            (Value::Array(values), _) => values.iter_mut().try_for_each(|value| self.expand(value, option))?,
            (Value::Table(values), _) => values.iter_mut().try_for_each(|(_, value)| self.expand(value, option))?,
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_that_the_build_lacks_names_its_feature() {
        let error = |name| find_kind(name, Direction::Source, &[], &["s3"]).err().unwrap().to_string();
        assert_eq!(error("s3"), "this build lacks the kind `s3`: build or install it again with `--features s3`");
        assert!(error("s4").starts_with("`s4` is no kind"));
    }
}
