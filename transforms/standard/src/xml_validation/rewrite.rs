//! Gives a document other values, for `xsd-schema` to read.

use std::collections::BTreeMap;

use message_transform_api::prelude::*;
use quick_xml::Writer;
use quick_xml::escape::escape;
use quick_xml::events::{BytesStart, BytesText, Event};

use super::document::{Document, NodeId, ROOT};
use crate::formats::xml::events::{attributes, for_each_event};

/// New values for attributes, and for elements that hold no others.
pub(super) type Values = BTreeMap<NodeId, String>;

/// `document` is `text`, parsed.
pub(super) fn rewrite(text: &str, document: &Document, values: &Values) -> TransformResult<String> {
    let mut writer = Writer::new(Vec::with_capacity(text.len()));
    let mut element = ROOT;
    let mut is_replaced = false;
    for_each_event(text, |event, _| {
        match event {
            Event::Start(tag) => {
                element = document.next_element(element).unwrap_or(element);
                let changed =
                    document.attributes(element).filter_map(|node| Some((document.spelling(node), values.get(&node)?)));
                writer.write_event(Event::Start(with_values(tag, &changed.collect())?))?;
                if let Some(value) = values.get(&element) {
                    writer.write_event(Event::Text(BytesText::new(value)))?;
                    is_replaced = true;
                }
            }
            Event::End(_) => {
                is_replaced = false;
                writer.write_event(event)?;
            }
            _ if is_replaced => {}
            _ => writer.write_event(event)?,
        }
        Ok(())
    })?;
    Ok(String::from_utf8(writer.into_inner())?)
}

fn with_values<'a>(tag: BytesStart<'a>, values: &BTreeMap<&str, &String>) -> TransformResult<BytesStart<'a>> {
    if values.is_empty() {
        return Ok(tag);
    }
    let mut content = tag.name().into_inner().to_owned();
    let name_length = content.len();
    for attribute in attributes(&tag) {
        let (name, source) = attribute?;
        let value = values.get(name).map_or_else(|| source.replace('"', "&quot;").into(), |new| escape(new.as_str()));
        content += &format!(" {name}=\"{value}\"");
    }
    Ok(BytesStart::from_content(content, name_length))
}
