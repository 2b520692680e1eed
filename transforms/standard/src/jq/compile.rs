//! From a program's text to something that runs, or to an error that says where it is wrong.

use std::sync::Arc;

use jaq_core::load::Arena;
use message_transform_api::did_you_mean;
use message_transform_api::prelude::*;

use super::builtins;
use super::columns::ColumnChecker;
use super::interpreter::node::Node;
use super::lint::{EmptyValue, empty_values};
use super::lookup::TableLoader;
use super::lower::{Kind, Lowering, Undefined};
use super::modules::Linker;
use super::rewrite::Rewriter;
use crate::tables::Table;

/// The jq functions that reach outside the message.
const LEFT_OUT: [&str; 11] = [
    "env",
    "$ENV",
    "input",
    "inputs",
    "input_filename",
    "halt",
    "halt_error",
    "stderr",
    "localtime",
    "strflocaltime",
    "$__loc__",
];

pub(super) struct Compiled {
    pub main: Node,
    pub functions: Vec<Node>,
    pub tables: Vec<Arc<Table>>,
    pub reads_envelope: bool,
    pub empty_values: Vec<EmptyValue>,
}

fn explain(&Undefined { name, kind }: &Undefined) -> String {
    match kind {
        _ if LEFT_OUT.contains(&name) => format!("`{name}` is not available: a program sees only its message"),
        Kind::Filter(count) if builtins::names().any(|known| known == name) => {
            format!("`{name}` does not take {count} arguments; `;` separates them")
        }
        Kind::Filter(_) => format!("there is no function `{name}`{}", did_you_mean(name, builtins::names())),
        Kind::Variable => format!("there is no variable `{name}`{}", did_you_mean(name, ["$message"])),
        Kind::Label => format!("there is no label `{name}`"),
    }
}

/// `resource` names the program, if it is one.
pub(super) fn compile(setup: &Setup, resource: Option<&str>, source: &str) -> TransformResult<Compiled> {
    let arena = Arena::default();
    let mut linker = Linker::new(setup, &arena);
    let mut body = linker.link(resource, source)?;
    let mut loader = TableLoader { setup, arena: &arena, sources: &linker.sources, tables: Vec::new() };
    loader.load(&mut body, &[])?;
    let tables = loader.tables;
    if !tables.is_empty() {
        ColumnChecker { arena: &arena, sources: &linker.sources, tables: &tables, names: Vec::new() }
            .check(&mut body, None)?;
    }
    let mut rewriter = Rewriter::new(&arena, linker.sources);
    let empty_values = empty_values(&mut body);
    rewriter.rewrite(&mut body);
    let Rewriter { places, sources, reads_envelope, .. } = rewriter;
    let mut lowering = Lowering::new(places, "$message");
    let main = (builtins::definitions().iter().try_for_each(|definition| lowering.define(definition)))
        .and_then(|()| lowering.lower(&body))
        .map_err(|undefined| TransformError::failed(explain(&undefined)).at(sources.locate(undefined.name)))?;
    Ok(Compiled { main, functions: lowering.functions, tables, reads_envelope, empty_values })
}
