//! `std.XmlToCsv`.

use std::collections::HashMap;
use std::fmt::Write;

use message_transform_api::prelude::*;

use super::Separator;
use super::names::Names;
use super::table::{Style, Table};
use crate::formats::encoding::{self, Encoding};
use crate::formats::fail;
use crate::formats::lines::LineEnding;
use crate::formats::xml::namespaces::{self, Namespaces, declared_prefix};
use crate::formats::xml::{self, Element, Options, Selection};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct XmlToCsv {
    record: Option<String>,
    namespaces: Namespaces,
    columns: Option<Vec<String>>,
    separator: Separator,
    header: Option<bool>,
    spreadsheet: bool,
    line_ending: LineEnding,
    bom: bool,
    encoding: Option<Encoding>,
    output_encoding: Encoding,
}

impl MessageTransform for XmlToCsv {
    fn describe() -> Description {
        let summary = "Writes a row of CSV for each record element of an XML document. \
                       Attributes are `@name`, nested names are joined by dots, and repeated ones are numbered from 0.";
        let record =
            "The name of the record elements, at any depth. Default: the root's children, which must be alike.";
        let orders = r#"<all><po no="007"><net cur="EUR">12.50</net></po><po no="008"><net>3</net></po></all>"#;
        Style::describe(Description::new(summary).option("record", record).option("namespaces", namespaces::OPTION))
            .option("encoding", encoding::READ_OPTION)
            .option("output_encoding", encoding::WRITE_OPTION)
            .example(Example::new("{}", orders).gives("@no,net,net.@cur\n007,12.50,EUR\n008,3,\n"))
            .example(Example::new("{}", "<all><head/><po/></all>").fails("set `record`"))
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        self.style().check()
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        let mut table = Table::new(context.max_payload()).with_columns(self.columns.as_deref());
        let warning = message.read_bytes(|bytes| self.fill(&mut table, bytes))?;
        let csv = table.write(&self.style())?;
        // `set_bytes` makes a copy, and all three need not be in memory at once.
        drop(table);
        message.set_bytes(csv)?;
        warning.map_or(Ok(()), |status| message.add_status(Severity::Warning, status))
    }
}

impl XmlToCsv {
    fn style(&self) -> Style<'_> {
        let (columns, header) = (self.columns.as_deref(), self.header.unwrap_or(true));
        let Self { separator, spreadsheet, line_ending, bom, output_encoding: ref encoding, .. } = *self;
        Style { columns, separator, header, spreadsheet, line_ending, encoding, bom }
    }

    /// Adds a row for each record, and perhaps returns a warning.
    fn fill(&self, table: &mut Table, xml: &[u8]) -> TransformResult<Option<Status>> {
        let selection = self.record.as_deref().map_or(Selection::ChildrenOfRoot, Selection::Named);
        let (encoding, namespaces) = (self.encoding.as_ref(), &self.namespaces);
        let options = Options { encoding, namespaces, selection, selected_by: "record", inherits: false };
        let mut lines: Vec<u32> = Vec::new();
        let (tree, warning) = xml::read(xml, &options, |_, line| {
            lines.push(line.try_into().unwrap_or(u32::MAX));
            Ok(())
        })?;
        let first_name = tree.elements().next().map_or("", |record| record.name);
        let mut lists = Lists::default();
        for (record @ Element { name, .. }, line) in tree.elements().zip(&lines) {
            if name != first_name {
                return fail(format!(
                    "line {line}: <{name}> follows <{first_name}>; set `record` to the one that is a row, or \
                     `namespaces` if only the prefix differs"
                ));
            }
            lists.find(record);
        }
        for (record, line) in tree.elements().zip(lines) {
            let mut add = |name: &str, cell: Cell| match cell {
                Cell::Text(text) => table.add_cell(name, Some(text)),
                Cell::Empty => table.add_cell(name, None),
                Cell::Parent => Ok(()),
            };
            let added = lists.flatten(record, &mut String::new(), &mut add).and_then(|()| table.end_row());
            added.map_err(|error| error.at(format_args!("line {line}")))?;
        }
        // The names of all parents can take many times the document's size, and only now is it known which matter.
        let mut add_parent = |name: &str, cell: Cell| {
            if matches!(cell, Cell::Parent) && table.is_blank_column(name) {
                table.add_parent(name);
            }
            Ok(())
        };
        tree.elements().try_for_each(|record| lists.flatten(record, &mut String::new(), &mut add_parent))?;
        let wanted = self.columns.as_deref().unwrap_or_default();
        let mut unwanted = table.names().filter(|found| !wanted.iter().any(|name| name == found));
        let of_column = |found| wanted.iter().find_map(|name| namespaces.column_warning(name, found));
        Ok(warning.or_else(|| unwanted.find_map(of_column)))
    }
}

enum Cell<'a> {
    Text(&'a str),
    Empty,
    /// Its attributes or children have cells.
    Parent,
}

/// The children that repeat. One that does so in any record is numbered in all, so that columns line up.
#[derive(Default)]
struct Lists {
    parents: Names,
    /// A parent's number, a slash and a child's name.
    pairs: Names,
}

impl Lists {
    fn find(&mut self, element: Element) {
        let mut parent = None;
        for (name, mut children) in element.groups().iter() {
            if children.nth(1).is_some() {
                let parent = *parent.get_or_insert_with(|| self.parents.add(element.name));
                self.pairs.add(&format!("{parent}/{name}"));
            }
        }
        element.children().filter(|child| !child.is_leaf()).for_each(|child| self.find(child));
    }

    /// Shows `visit` the element's text, attributes and children. `column` is its own, and empty for a record.
    fn flatten(
        &self,
        element: Element,
        column: &mut String,
        visit: &mut impl FnMut(&str, Cell) -> TransformResult,
    ) -> TransformResult {
        let length = column.len();
        if element.is_leaf() && !element.text.is_empty() {
            visit(if length == 0 { element.name } else { column }, Cell::Text(element.text))?;
        } else if element.has_text() {
            return fail(format!("<{}> mixes text with elements, which no cell can hold", element.name));
        }
        let dot = if length == 0 { "" } else { "." };
        let mut is_parent = !element.is_leaf();
        for (name, value) in element.attributes().filter(|(name, _)| declared_prefix(name).is_none()) {
            column.extend([dot, "@", name]);
            visit(column, Cell::Text(value))?;
            column.truncate(length);
            is_parent = true;
        }
        let parent = if element.is_leaf() { None } else { self.parents.find(element.name) };
        let mut counts: HashMap<u32, u32> = HashMap::new();
        for child in element.children() {
            column.extend([dot, child.name]);
            if let Some(list) = parent.and_then(|parent| self.pairs.find(&format!("{parent}/{}", child.name))) {
                write!(column, ".{}", counts.entry(list).and_modify(|count| *count += 1).or_insert(0))?;
            }
            self.flatten(child, column, visit)?;
            column.truncate(length);
        }
        match is_parent {
            _ if length == 0 => Ok(()),
            true => visit(column, Cell::Parent),
            false if element.text.is_empty() => visit(column, Cell::Empty),
            false => Ok(()),
        }
    }
}
