//! `std.JsonToFixedWidth`.

use message_transform_api::did_you_mean;
use message_transform_api::prelude::*;

use super::layout::{Layout, RecordType, TYPE_KEY};
use super::sequence::Sequence;
use crate::formats::encoding::{self, Encoding};
use crate::formats::records::each_object;
use crate::formats::{VENDOR, check_size, fail, quoted};

#[derive(Deserialize)]
pub(crate) struct JsonToFixedWidth(Layout);

impl MessageTransform for JsonToFixedWidth {
    fn describe() -> Description {
        let fields = "{fields: [{name: 'sku', width: 5}, {name: 'net', width: 6, decimals: 2}]}";
        Layout::describe(
            "Writes an array of objects, or one object, as fixed-width records. \
             With `records`, each object names its type in the key `record`. Nothing is cut to fit.",
        )
        .option("encoding", encoding::WRITE_OPTION)
        .example(Example::new(fields, r#"[{"sku":"007","net":-12.5}]"#).gives("007  -01250\n"))
        .example(Example::new(fields, r#"[{"sku":"AB-1234"}]"#).fails(r#"[0]: sku: "AB-1234" is wider than 5"#))
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        if self.0.split || self.0.skip_rows > 0 {
            return fail("`split` and `skip_rows` are options for reading only");
        }
        self.0.prepare()
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        let layout = &self.0;
        let limit = context.max_payload();
        let encoding = layout.encoding.clone().unwrap_or_default();
        let mut writer = Writer {
            layout,
            byte_encoding: layout.byte_encoding(encoding.clone())?,
            sequence: Sequence::new(layout),
            text: String::new(),
            written: 0,
            last_start: 0,
        };
        each_object(message, &Path::default(), |members| {
            writer.add(&members)?;
            check_size(writer.text.len(), limit)
        })?;
        let text = writer.finish()?;
        // Programs that take Shift-JIS, GBK and the like count bytes.
        let may_mean_bytes = layout.widths.is_none() && encoding.is_ascii_compatible() && !encoding.is_utf8();
        let characters = text.chars().count();
        let bytes = encoding.encode(text, false)?;
        if may_mean_bytes && bytes.len() != characters {
            let reason = "widths count characters, so records differ in bytes; set `widths` to `bytes` or `characters`";
            message.add_status(Severity::Warning, Status::new(VENDOR, "WIDTHS", reason))?;
        }
        message.set_bytes(bytes)
    }
}

struct Writer<'a> {
    layout: &'a Layout,
    /// Set if widths count its bytes.
    byte_encoding: Option<Encoding>,
    sequence: Sequence<'a>,
    text: String,
    /// How many records `text` has, and where the last of them starts.
    written: usize,
    last_start: usize,
}

impl Writer<'_> {
    fn add(&mut self, members: &[(String, Json)]) -> TransformResult {
        let layout = self.layout;
        let get = |name: &str| members.iter().find(|(key, _)| key == name).map(|(_, value)| value);
        let is_typed = layout.records[0].type_name().is_some();
        let index = match get(TYPE_KEY).and_then(Json::as_text) {
            _ if !is_typed => 0,
            Some(name) => layout.find(name)?,
            None => return fail(format!("the key `{TYPE_KEY}` must name one of the types in `records`")),
        };
        let record = &layout.records[index];
        let names =
            || record.fields.iter().filter_map(|field| field.name.as_deref()).chain(is_typed.then_some(TYPE_KEY));
        if let Some((key, _)) = members.iter().find(|(key, _)| !names().any(|name| name == key)) {
            let hint = did_you_mean(key, names());
            return fail(format!("{} has no field, and `std.Remove` can drop it{hint}", quoted(key)));
        }
        self.sequence.add(index)?;
        self.written += 1;
        self.last_start = self.text.len();
        self.text += &record.code;
        let measure = |text: &str| match &self.byte_encoding {
            Some(encoding) => encoding.byte_length(text),
            None => text.chars().count(),
        };
        for field in &record.fields {
            let count = self.sequence.count(field).map(Json::from);
            let value = count.as_ref().or_else(|| get(field.name.as_deref()?)).unwrap_or(&Json::Null);
            let written = field.write(value, measure, &mut self.text);
            written.map_err(|error| error.at(field.name.as_deref().unwrap_or_default()))?;
        }
        self.text += layout.line_ending.as_str();
        Ok(())
    }

    /// The records, with the last block filled up.
    fn finish(mut self) -> TransformResult<String> {
        self.sequence.finish()?;
        let layout = self.layout;
        let Some(filler) = layout.filler else { return Ok(self.text) };
        let last = &self.text[self.last_start..];
        if last.contains(filler) && layout.without_padding(last).is_empty() {
            return fail(format!("the last record, {}, would be read as `filler`", quoted(last.trim_ascii_end())));
        }
        let width = layout.records.iter().map(RecordType::width).max().unwrap_or_default();
        let line = filler.to_string().repeat(width) + layout.line_ending.as_str();
        let block = layout.block.map_or(1, |block| block.get().into());
        self.text += &line.repeat(self.written.next_multiple_of(block) - self.written);
        Ok(self.text)
    }
}
