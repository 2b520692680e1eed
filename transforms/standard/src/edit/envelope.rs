//! `std.Envelope`.

use message_transform_api::did_you_mean;
use message_transform_api::prelude::*;

use crate::errors::{fail, require_single};
use crate::pairs::Pairs;

#[derive(Deserialize)]
pub(crate) struct Envelope {
    #[serde(default)]
    fields: Pairs<Field, Path>,
    #[serde(default)]
    values: Pairs<Field, String>,
    #[serde(default)]
    required: bool,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Field {
    TypeName,
    OrderKey,
    FileName,
    Key(Key),
    Metadata(String),
    Reference(String),
}

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Ok(match (name.as_str(), Key::named(&name), name.split_once('.')) {
            ("type_name", ..) => Field::TypeName,
            ("order_key", ..) => Field::OrderKey,
            ("file_name", ..) => Field::FileName,
            (_, Some(key), _) => Field::Key(key),
            (.., Some(("metadata", entry))) if !entry.is_empty() => Field::Metadata(entry.to_owned()),
            (.., Some(("references", name))) if !name.is_empty() => Field::Reference(name.to_owned()),
            _ => {
                let known = Key::ALL.map(Key::name).into_iter().chain(["type_name", "order_key", "file_name"]);
                let hint = did_you_mean(&name, known);
                return Err(format!(
                    "`{name}` is no field of the envelope, nor like `metadata.NAME` or `references.NAME`{hint}"
                ));
            }
        })
    }
}

impl Field {
    pub fn get(&self, message: &Message) -> TransformResult<Option<String>> {
        match self {
            Field::TypeName => message.type_name(),
            Field::OrderKey => message.order_key(),
            Field::FileName => message.file_name(),
            Field::Key(key) => message.key(*key),
            Field::Metadata(name) => message.metadata(name),
            Field::Reference(name) => Ok(message.references()?.remove(name).and_then(|mut values| values.pop_first())),
        }
    }

    fn set(&self, message: &mut Message, value: &str) -> TransformResult {
        match self {
            Field::TypeName => message.set_type_name(value),
            Field::OrderKey => message.set_order_key(value),
            Field::FileName => message.set_file_name(value),
            Field::Key(key) => message.set_key(*key, value),
            Field::Metadata(name) if value.is_empty() => message.remove_metadata(name),
            Field::Metadata(name) => message.set_metadata(name, value),
            Field::Reference(name) if value.is_empty() => message.remove_reference(name),
            Field::Reference(name) => message.add_reference(name, value),
        }
    }
}

impl MessageTransform for Envelope {
    fn describe() -> Description {
        Description::new(
            "Sets fields of the envelope, from the payload or to fixed values. They are `type_name`, `order_key`, \
             `file_name`, `metadata.NAME`, `references.NAME` and the routing keys, such as `outbound_interface`. Routing \
             keys that are set on Enqueue decide which Dequeue rules match, and with Rematch also the later rules of \
             this stage. A reference gains the value beside those that it has, and its path may have `[*]`.",
        )
        .option("values", "Each field with a fixed text. The empty text clears it. The payload need not be JSON.")
        .option("fields", "Each field with the path of its value. Set after `values`, which so serve as defaults.")
        .option("required", "Fail where a path finds nothing, null or the empty string. Default: skip that field.")
        .example(
            Example::new("{fields: {order_key: 'buyer.id'}, values: {type_name: 'Order'}}", r#"{"buyer":{"id":4711}}"#)
                .gives(r#"{"buyer":{"id":4711}}"#),
        )
        .example(Example::new("{fields: {order_key: 'buyer.id'}, required: true}", "{}").fails("buyer.id has no value"))
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        for (field, value) in &self.values.0 {
            if let Field::Key(key) = field
                && key.is_integer()
                && !value.is_empty()
                && value.parse::<i64>().is_err()
            {
                return fail(format!("values: {} is `{value}`, which is no whole number", key.name()));
            }
        }
        let mut single = self.fields.0.iter().filter(|(field, _)| !matches!(field, Field::Reference(_)));
        single.try_for_each(|(_, path)| require_single("fields", path))
    }

    fn transform(&self, message: &mut Message, _: &mut MessageTransformContext) -> TransformResult {
        self.values.0.iter().try_for_each(|(field, value)| field.set(message, value))?;
        for (field, path) in &self.fields.0 {
            let mut has_value = false;
            for node in message.select(path)? {
                let value = match message.get_json(node)? {
                    Json::Null => String::new(),
                    Json::Bool(value) => value.to_string(),
                    other => other.to().map_err(|error| TransformError::from(error).at(path))?,
                };
                if !value.is_empty() {
                    has_value = true;
                    field.set(message, &value)?;
                }
            }
            if self.required && !has_value {
                return fail(format!("{path} has no value"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_config_refused, assert_fails, rule};

    #[test]
    fn the_payload_outranks_fixed_values() {
        let config = "{values: {type_name: 'Order', order_key: 'none', outbound_interface_version: 1.0},
            fields: {type_name: 'kind', order_key: 'buyer', 'metadata.net': 'net', file_name: 'absent'}}";
        let run = rule("Envelope", config).run(r#"{"kind":null,"buyer":"007","net":12.50}"#).unwrap();
        let envelope = &run.outputs[0].envelope;
        assert_eq!((envelope.type_name.as_deref(), envelope.order_key.as_deref()), (Some("Order"), Some("007")));
        assert_eq!(envelope.keys.get(Key::OutboundInterfaceVersion), Some("1.0"));
        assert_eq!((envelope.metadata["net"].as_str(), &envelope.file_name), ("12.50", &None));
    }

    #[test]
    fn a_reference_gains_every_value_that_its_path_finds() {
        let chain = rule("Envelope", "{values: {'references.po': 'A'}, fields: {'references.po': 'lines[*].po'}}");
        let run = chain.run(r#"{"lines":[{"po":" C "},{"po":7},{},{"po":"C"}]}"#).unwrap();
        assert!(run.outputs[0].envelope.references["po"].iter().eq(["7", "A", "C"]));
        assert_fails(&rule("Envelope", "{values: {'references.p o': 'A'}}"), "", "no name for a reference");
    }

    #[test]
    fn slips_are_named() {
        for (config, reason) in [
            ("{fields: {orderkey: 'a'}}", "did you mean `order_key`"),
            ("{fields: {order_key: 'a[*]'}}", "leave out `[*]`"),
            ("{values: {inbound_queue_value_chain_id: 'x'}}", "no whole number"),
        ] {
            assert_config_refused("Envelope", config, reason);
        }
        assert_fails(&rule("Envelope", "{fields: {order_key: 'a'}}"), r#"{"a":[1]}"#, "a: an array is not a string");
    }
}
