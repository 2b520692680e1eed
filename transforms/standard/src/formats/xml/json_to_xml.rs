//! `std.JsonToXml`.

use std::borrow::Cow;

use message_transform_api::Segment;
use message_transform_api::prelude::*;

use super::namespaces::{Namespaces, declaration};
use super::{CONTENT, TEXT, is_allowed, is_name};
use crate::formats::encoding::Encoding;
use crate::formats::{check_size, fail, quoted, yes};
use crate::json_text::{Member, Value};

#[derive(Deserialize)]
pub(crate) struct JsonToXml {
    root: Option<String>,
    #[serde(default = "yes")]
    declaration: bool,
    #[serde(default)]
    encoding: Encoding,
    #[serde(default)]
    omit_null: bool,
    #[serde(default)]
    namespaces: Namespaces,
    #[serde(default, rename = "lists")]
    _lists: Vec<String>,
}

impl MessageTransform for JsonToXml {
    fn describe() -> Description {
        Description::new("Writes JSON of the shape that `std.XmlToJson` gives as XML, with no indentation.")
            .option("root", "Wraps the document in this element. For an array name two, as in `orders/order`.")
            .option("declaration", "Whether to start with `<?xml ...?>`. Default true.")
            .option("encoding", "Default UTF-8. A character that it lacks is written as a reference.")
            .option("omit_null", "Leaves out an element whose value is null. Default: it is written empty.")
            .option(
                "namespaces",
                "Each prefix with its URI, to declare on the root element unless that does so itself.",
            )
            .option("lists", "Has no effect, since every array repeats its element. One Config can serve both classes.")
            .example(Example::new("{}", r##"{"po":{"@no":"007","net":12.50,"note":["R&D",null]}}"##).gives(
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
                     <po no=\"007\"><net>12.50</net><note>R&amp;D</note><note/></po>",
            ))
            .example(
                Example::new("{root: 'all/po', declaration: false}", r#"[{"no":1},{"no":2}]"#)
                    .gives("<all><po><no>1</no></po><po><no>2</no></po></all>"),
            )
            .example(
                Example::new("{omit_null: true, declaration: false}", r#"{"po":{"note":null,"no":"7"}}"#)
                    .gives("<po><no>7</no></po>"),
            )
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        self.root.iter().flat_map(|root| root.split('/')).try_for_each(check_name).map_err(|error| error.at("root"))
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        let text = message.read_bytes(|bytes| {
            Value::parse(bytes).map(|document| self.write(document, context.max_payload())).transpose()
        })?;
        match text {
            Some(text) => message.set_bytes(self.encoding.encode(text, false)?),
            // The engine says where and why.
            None => message.kind(Path::default()).and_then(|_| fail("the payload is not JSON")),
        }
    }
}

impl JsonToXml {
    fn write(&self, document: Value, limit: usize) -> TransformResult<String> {
        let mut writer = Writer { options: self, text: String::new(), path: Vec::new(), limit };
        if self.declaration {
            let name = if self.encoding.is_utf16() { "UTF-16" } else { self.encoding.name() };
            writer.text = format!("<?xml version=\"1.0\" encoding=\"{name}\"?>\n");
        }
        let wrappers: Vec<&str> = self.root.iter().flat_map(|root| root.split('/')).collect();
        match writer.document(&wrappers, document) {
            Ok(()) => check_size(writer.text.len(), limit).map(|()| writer.text),
            Err(error) if writer.path.is_empty() => Err(error),
            Err(error) => Err(error.at(Path::from_iter(writer.path.into_iter().map(Segment::from)))),
        }
    }
}

fn check_name(name: &str) -> TransformResult {
    if is_name(name) { Ok(()) } else { fail(format!("{} is no XML name; `std.Rename` can change a key", quoted(name))) }
}

/// The highest nesting limit that an engine can be given.
const MAX_DEPTH: usize = 1000;

/// A step of a path that borrows its key.
enum Step<'a> {
    Key(Cow<'a, str>),
    Index(u32),
}

impl From<Step<'_>> for Segment {
    fn from(step: Step) -> Self {
        match step {
            Step::Key(key) => Segment::Key(key.into_owned()),
            Step::Index(index) => Segment::Index(index),
        }
    }
}

struct Writer<'a> {
    options: &'a JsonToXml,
    text: String,
    /// After an error, where it happened.
    path: Vec<Step<'a>>,
    limit: usize,
}

impl<'a> Writer<'a> {
    fn document(&mut self, wrappers: &[&str], document: Value<'a>) -> TransformResult {
        match wrappers {
            [] => {
                let members = document.members()?;
                let mut members = members.iter();
                if let (Some(Member { key, value }), None) = (members.next(), members.next())
                    && !value.is_array()
                {
                    return self.within(Step::Key(key.clone()), |writer| writer.element(&key, value, true));
                }
            }
            [_] if document.is_array() => {}
            [root] => return self.element(root, document, true),
            [root, inner @ ..] => return self.wrap(root, inner, document, true),
        }
        fail("XML has one root element; set `root` to wrap the document, or for an array as in 'all/item'")
    }

    fn wrap(&mut self, name: &str, inner: &[&str], document: Value<'a>, is_root: bool) -> TransformResult {
        let [next, rest @ ..] = inner else { return self.content(name, document) };
        self.text.extend(["<", name]);
        if is_root {
            self.declare_namespaces(|_| false)?;
        }
        self.finish_element(name, |writer| writer.wrap(next, rest, document, false))
    }

    fn within(&mut self, step: Step<'a>, write: impl FnOnce(&mut Self) -> TransformResult) -> TransformResult {
        if self.path.len() == MAX_DEPTH {
            self.path.clear();
            return fail(format!("the payload is nested more than {MAX_DEPTH} deep"));
        }
        self.path.push(step);
        write(self)?;
        self.path.pop();
        check_size(self.text.len(), self.limit)
    }

    fn each(&mut self, array: Value<'a>, write: impl Fn(&mut Self, Value<'a>) -> TransformResult) -> TransformResult {
        for (index, item) in (0..).zip(array.items()) {
            self.within(Step::Index(index), |writer| write(writer, item))?;
        }
        Ok(())
    }

    fn element(&mut self, name: &str, value: Value<'a>, is_root: bool) -> TransformResult {
        if value.is_null() && self.options.omit_null && !is_root {
            return Ok(());
        }
        check_name(name)?;
        if value.is_array() {
            return fail("an array within an array has no element name");
        }
        self.text.extend(["<", name]);
        let members = value.members()?;
        let attributes = || members.iter().filter(|member| member.key.starts_with('@') && !member.value.is_null());
        for Member { key, value } in attributes() {
            self.within(Step::Key(key.clone()), |writer| {
                check_name(&key[1..])?;
                writer.attribute(&key[1..], &value.to_text()?)
            })?;
        }
        if is_root {
            self.declare_namespaces(|name| attributes().any(|member| member.key[1..] == *name))?;
        }
        self.finish_element(name, |writer| {
            if !value.is_object() {
                return writer.escape(&value.to_text()?, false);
            }
            for member in members.iter().filter(|member| !member.key.starts_with('@')) {
                writer.member(member)?;
            }
            Ok(())
        })
    }

    /// Closes the start tag, and writes the content and the end tag.
    fn finish_element(&mut self, name: &str, content: impl FnOnce(&mut Self) -> TransformResult) -> TransformResult {
        self.text.push('>');
        let start = self.text.len();
        content(self)?;
        if self.text.len() == start {
            self.text.insert(start - 1, '/');
        } else {
            self.text.extend(["</", name, ">"]);
        }
        Ok(())
    }

    fn declare_namespaces(&mut self, is_declared: impl Fn(&str) -> bool) -> TransformResult {
        let declarations = self.options.namespaces.0.iter().map(|(prefix, uri)| (declaration(prefix), uri));
        declarations.filter(|(name, _)| !is_declared(name)).try_for_each(|(name, uri)| self.attribute(&name, uri))
    }

    fn attribute(&mut self, name: &str, value: &str) -> TransformResult {
        self.text.extend([" ", name, "=\""]);
        self.escape(value, true).map(|()| self.text.push('"'))
    }

    fn member(&mut self, Member { key, value }: Member<'a>) -> TransformResult {
        self.within(Step::Key(key.clone()), |writer| writer.content(&key, value))
    }

    fn content(&mut self, key: &str, value: Value<'a>) -> TransformResult {
        match key {
            TEXT => self.escape(&value.to_text()?, false),
            CONTENT if value.is_array() => self.each(value, |writer, piece| match piece.is_object() {
                true => piece.members()?.iter().try_for_each(|member| writer.member(member)),
                false => writer.escape(&piece.to_text()?, false),
            }),
            CONTENT => fail(format!("{} is not an array", value.brief())),
            name if value.is_array() => self.each(value, |writer, item| writer.element(name, item, false)),
            name => self.element(name, value, false),
        }
    }

    fn escape(&mut self, text: &str, is_attribute: bool) -> TransformResult {
        for character in text.chars() {
            // A reader would turn these into a line feed or a space.
            let is_fragile = character == '\r' || is_attribute && matches!(character, '\t' | '\n');
            match character {
                '&' => self.text += "&amp;",
                '<' => self.text += "&lt;",
                '>' => self.text += "&gt;",
                '"' if is_attribute => self.text += "&quot;",
                _ if !is_allowed(character) => return fail(format!("XML does not allow {character:?}")),
                _ if is_fragile || !self.options.encoding.holds(character) => {
                    self.text += &format!("&#{};", u32::from(character))
                }
                _ => self.text.push(character),
            }
        }
        Ok(())
    }
}
