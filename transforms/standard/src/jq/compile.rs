//! From a program's text to something that runs, or to an error that says where it is wrong.

use std::sync::Arc;

use jaq_core::compile::Undefined;
use jaq_core::load::parse::Def;
use jaq_core::load::{Arena, File, Loader};
use jaq_core::{Compiler, Filter};
use message_transform_api::did_you_mean;
use message_transform_api::prelude::*;

use super::builtins;
use super::columns::ColumnChecker;
use super::lint::{EmptyValue, empty_values};
use super::lookup::TableLoader;
use super::modules::Linker;
use super::program::Interpreter;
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
    pub filter: Filter<Interpreter>,
    pub places: Vec<String>,
    pub tables: Vec<Arc<Table>>,
    pub reads_envelope: bool,
    pub empty_values: Vec<EmptyValue>,
}

fn undefined(name: &str, what: &Undefined) -> String {
    match what {
        _ if LEFT_OUT.contains(&name) => format!("`{name}` is not available: a program sees only its message"),
        Undefined::Filter(count) if builtins::names().any(|known| known == name) => {
            format!("`{name}` does not take {count} arguments; `;` separates them")
        }
        Undefined::Filter(_) => format!("there is no function `{name}`{}", did_you_mean(name, builtins::names())),
        other => format!("there is no {} `{name}`{}", other.as_str(), did_you_mean(name, ["$message"])),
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
    // The loader takes a program only as text, but definitions as terms.
    let mut definitions: Vec<Def<&str>> = builtins::definitions();
    definitions.push(Def { name: "_program", args: Vec::new(), body });
    let modules = Loader::new(definitions).load(&arena, File { code: "_program", path: () });
    let natives = builtins::natives().into_iter().chain(rewriter.object_arities.into_iter().map(builtins::object));
    let compiler = Compiler::default().with_funs(natives).with_global_vars(["$message"]);
    let filter = compiler.compile(modules.expect("one call loads")).map_err(|files| {
        let (name, what) = &files[0].1[0];
        TransformError::failed(undefined(name, what)).at(rewriter.sources.locate(name))
    })?;
    Ok(Compiled { filter, places: rewriter.places, tables, reads_envelope: rewriter.reads_envelope, empty_values })
}
