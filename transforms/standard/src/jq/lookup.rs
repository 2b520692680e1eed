//! `lookup(table; key)`. The table is loaded and indexed when the rule is configured, so its name and the names in the
//! key must be written out.

use std::mem::take;
use std::sync::Arc;

use jaq_core::load::Arena;
use message_transform_api::prelude::*;

use super::object::Map;
use super::sources::Sources;
use super::syntax::{Term, children, plain_text};
use super::value::{Outcome, Value, refuse};
use crate::errors::fail;
use crate::tables::{Reading, Table};

const USAGE: &str = r#"write the table's name and the key's columns out, as in `lookup("items.csv"; {code: .sku})`"#;

/// Turns each `lookup` into `!lookup(the table's number; the key)`.
pub(super) struct TableLoader<'a, 's> {
    pub setup: &'a Setup,
    pub arena: &'s Arena,
    pub sources: &'a Sources<'s>,
    pub tables: Vec<Arc<Table>>,
}

fn is_lookup(name: &str, arity: usize) -> bool {
    name == "lookup" && (2..=3).contains(&arity)
}

impl<'s> TableLoader<'_, 's> {
    /// `own` has the numbers of arguments for which the program has a `lookup` of its own.
    pub fn load(&mut self, term: &mut Term<'s>, own: &[usize]) -> TransformResult {
        if let Term::Def(definitions, body) = term {
            let mut own = own.to_vec();
            for definition in definitions {
                own.extend((definition.name == "lookup").then_some(definition.args.len()));
                self.load(&mut definition.body, &own)?;
            }
            return self.load(body, &own);
        }
        children(term).into_iter().try_for_each(|child| self.load(child, own))?;
        if let Term::Call(name, arguments) = term
            && is_lookup(name, arguments.len())
            && !own.contains(&arguments.len())
        {
            let table = self.open(arguments).map_err(|error| error.at(self.sources.locate(name)))?;
            let number = Term::Num(self.arena.alloc(self.tables.len().to_string()));
            self.tables.push(table);
            *term = Term::Call("!lookup", vec![number, take(&mut arguments[1])]);
        }
        Ok(())
    }

    fn open(&self, arguments: &[Term<'s>]) -> TransformResult<Arc<Table>> {
        let (Some(name), Term::Obj(key)) = (plain_text(&arguments[0]), &arguments[1]) else { return fail(USAGE) };
        let label = |(label, value): &(Term<'s>, Option<Term<'s>>)| match (label, value) {
            (Term::Var(name), None) => Some(&name[1..]),
            _ => plain_text(label),
        };
        let Some(keys) = key.iter().map(label).collect::<Option<Vec<_>>>() else { return fail(USAGE) };
        Table::open(self.setup, name, &keys, &arguments.get(2).map(reading).transpose()?.unwrap_or_default())
    }
}

fn reading(options: &Term) -> TransformResult<Reading> {
    const OPTIONS: &str =
        r#"write the options out, as in `{encoding: "windows-1252"}` or `{sheet: "Items", default_row: true}`"#;
    let Term::Obj(members) = options else { return fail(OPTIONS) };
    let mut reading = Reading::default();
    for (name, value) in members {
        match (plain_text(name), value.as_ref().and_then(plain_text).map(str::to_owned)) {
            (Some("encoding"), Some(label)) => {
                reading.encoding = Some(label.try_into().map_err(TransformError::failed)?)
            }
            (Some("sheet"), Some(sheet)) => reading.sheet = Some(sheet),
            (Some("default_row"), None) if matches!(value, Some(Term::Call("true" | "false", _))) => {
                reading.default_row = matches!(value, Some(Term::Call("true", _)))
            }
            _ => return fail(OPTIONS),
        }
    }
    Ok(reading)
}

/// The row for a key, whose members are in the order in which the table was opened.
pub(super) fn find(table: &Table, key: &Value) -> Outcome {
    let Value::Object(members) = key else { return key.is_not("a key") };
    let text = |value: &Value| match value {
        Value::Text(text) => Ok(text.clone()),
        Value::Null => Ok("".into()),
        Value::Array(_) | Value::Object(_) => value.is_not("a part of a key"),
        scalar => Ok(scalar.to_string().into()),
    };
    let row = table.find(&members.values().map(text).collect::<Outcome<Vec<_>>>()?).or_else(refuse)?;
    Ok(row.map_or(Value::Null, |row| {
        table.members(row).map(|(label, value)| (label.into(), value.into())).collect::<Map>().into()
    }))
}
