//! Reads `[[queues]]`. Each key is parsed as the flag of `queues set` with that name, so the two cannot drift apart.

use message_transform::{QueueName, QueueSettings};
use message_transform_api::did_you_mean;
use toml::{Table, Value};

use super::{DeploymentFiles, Expander, one_or_many};
use crate::args::queue_settings::QueueSettingsArgs;

impl DeploymentFiles {
    pub(super) fn read_queues(&mut self, tables: &Value, expander: &Expander) {
        for (number, table) in (1..).zip(one_or_many(tables)) {
            let place = format!("queue {number} of the settings");
            let Some(table) = table.as_table() else {
                self.mistake(place, "it must be a table, as `[[queues]]` makes");
                continue;
            };
            let mut settings = QueueSettings::default();
            for (key, value) in table.iter().filter(|(key, _)| !matches!(key.as_str(), "name" | "value_chain")) {
                match read_setting(key, value, expander) {
                    Ok(flags) => flags.change(&mut settings),
                    Err(why) => self.mistake(&place, why),
                }
            }
            match read_name(table, expander) {
                Ok(name) if self.deployment.queues.contains_key(&name) => {
                    self.mistake(place, format_args!("`{}` is given twice", name.name));
                }
                Ok(name) => drop(self.deployment.queues.insert(name, settings)),
                Err(why) => self.mistake(place, why),
            }
        }
    }
}

/// A number or a truth value may be written as text, so that it can be a variable.
fn text_of(key: &str, value: &Value, expander: &Expander) -> Result<String, String> {
    match value {
        Value::String(text) => expander.text(text).map_err(|why| format!("`{key}`: {why}")),
        other => Ok(other.to_string()),
    }
}

fn read_name(table: &Table, expander: &Expander) -> Result<QueueName, String> {
    let name =
        expander.string(table.get("name").ok_or("it needs a `name`")?).map_err(|why| format!("`name`: {why}"))?;
    let value_chain = table.get("value_chain").map_or(Ok("1".to_owned()), |id| text_of("value_chain", id, expander))?;
    Ok(QueueName::new(value_chain.parse().map_err(|_| "`value_chain` must be a whole number")?, name))
}

fn read_setting(key: &str, value: &Value, expander: &Expander) -> Result<QueueSettingsArgs, String> {
    let known = QueueSettingsArgs::keys();
    if known.iter().all(|known| known != key) {
        let names = known.iter().map(String::as_str).chain(["name", "value_chain"]);
        return Err(format!("unknown key `{key}`{}", did_you_mean(key, names)));
    }
    let values = one_or_many(value).iter().map(|value| text_of(key, value, expander)).collect::<Result<Vec<_>, _>>()?;
    QueueSettingsArgs::of_one(key, &values).map_err(|why| format!("`{key}` cannot be {value}: {why}"))
}
