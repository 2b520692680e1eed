//! Follows a table's rows through a program, to check the columns that it reads. One that the table lacks would read as
//! null, so it is refused. One that the table spells otherwise is respelt.

use std::sync::Arc;

use jaq_core::load::Arena;
use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Pattern};
use jaq_core::path::{Opt, Part, Path};
use message_transform_api::prelude::*;

use super::sources::Sources;
use super::syntax::{Term, children, plain_text};
use crate::tables::Table;

/// The table of which a value is a row, if that is known.
type RowOf<'a> = Option<&'a Table>;

pub(super) struct ColumnChecker<'a, 's> {
    pub arena: &'s Arena,
    pub sources: &'a Sources<'s>,
    pub tables: &'a [Arc<Table>],
    /// The variables and functions in scope, the innermost last.
    pub names: Vec<(&'s str, RowOf<'a>)>,
}

impl<'a, 's> ColumnChecker<'a, 's> {
    /// Checks a term that is given `input`, and tells what it gives.
    pub fn check(&mut self, term: &mut Term<'s>, input: RowOf<'a>) -> TransformResult<RowOf<'a>> {
        let scope = self.names.len();
        let output = match term {
            Term::Id => input,
            Term::Var(name) => self.named(name).flatten(),
            Term::Call(name, arguments) => self.call(name, arguments, input)?,
            Term::Path(start, Path(steps)) => {
                if let (Some(table), Some((Part::Index(field), _))) = (self.check(start, input)?, steps.first_mut()) {
                    self.respell(table, field)?;
                }
                for (part, _) in steps {
                    match part {
                        Part::Index(index) => self.check_all([index], input)?,
                        Part::Range(from, to) => self.check_all(from.iter_mut().chain(to), input)?,
                    }
                }
                None
            }
            Term::BinOp(left, operator, right) => self.operation(left, operator, right, input)?,
            Term::Fold(_, source, pattern, arguments) => {
                let row = self.check(source, input)?;
                self.check_all(arguments.first_mut(), input)?;
                self.bind(pattern, row)?;
                self.check_all(arguments.iter_mut().skip(1), None).map(|()| None)?
            }
            Term::Def(definitions, body) => {
                for definition in definitions {
                    let outside = self.names.len();
                    self.names.extend(definition.args.iter().chain([&definition.name]).map(|name| (*name, None)));
                    let output = self.check(&mut definition.body, None)?;
                    self.names.truncate(outside);
                    self.names.push((definition.name, output));
                }
                self.check(body, input)?
            }
            Term::TryCatch(body, handler) => {
                self.check_all(handler.as_deref_mut(), None)?;
                self.check(body, input)?.filter(|_| handler.is_none())
            }
            _ => {
                if let (Term::Obj(members), Some(_)) = (&mut *term, input) {
                    // `{name}` keeps its key, whatever the column is called.
                    for (key, value) in members.iter_mut().filter(|(_, value)| value.is_none()) {
                        let step = plain_text(key).map(|label| (Part::Index(text(label)), Opt::Essential));
                        *value = step.map(|step| Term::Path(Box::new(Term::Id), Path(vec![step])));
                    }
                }
                self.check_all(children(term), input).map(|()| None)?
            }
        };
        self.names.truncate(scope);
        Ok(output)
    }

    fn check_all<'t>(&mut self, terms: impl IntoIterator<Item = &'t mut Term<'s>>, input: RowOf<'a>) -> TransformResult
    where
        's: 't,
    {
        terms.into_iter().try_for_each(|term| self.check(term, input).map(drop))
    }

    fn named(&self, wanted: &str) -> Option<RowOf<'a>> {
        self.names.iter().rfind(|(name, _)| *name == wanted).map(|(_, row)| *row)
    }

    fn call(&mut self, name: &str, arguments: &mut [Term<'s>], input: RowOf<'a>) -> TransformResult<RowOf<'a>> {
        match (self.named(name), name, arguments) {
            (None, "!lookup", [Term::Num(number), key]) => {
                self.check(key, input)?;
                Ok(number.parse().ok().map(|number: usize| &*self.tables[number]))
            }
            (None, "values", []) => Ok(input),
            (None, "select", [condition]) => self.check(condition, input).map(|_| input),
            (None, "first" | "last", [source]) => self.check(source, input),
            (None, "error", [reason]) => self.check(reason, input).map(|_| None),
            (own, _, arguments) => self.check_all(arguments, None).map(|()| own.flatten()),
        }
    }

    fn operation(
        &mut self,
        left: &mut Term<'s>,
        operator: &mut BinaryOp<&'s str>,
        right: &mut Term<'s>,
        input: RowOf<'a>,
    ) -> TransformResult<RowOf<'a>> {
        // An assignment may add a key to a row.
        let is_assigned = matches!(operator, BinaryOp::Assign | BinaryOp::UpdateAlt);
        let row = self.check(left, input.filter(|_| !is_assigned))?;
        match operator {
            BinaryOp::Pipe(None) => self.check(right, row),
            BinaryOp::Pipe(Some(pattern)) => self.bind(pattern, row).and_then(|()| self.check(right, input)),
            BinaryOp::Update => self.check(right, None).map(|_| None),
            BinaryOp::Alt => {
                let other = self.check(right, input)?;
                let Some(table) = row else { return Ok(None) };
                let is_column = |key: &Term| plain_text(key).is_some_and(|label| table.column(label).is_ok());
                match right {
                    Term::Call("error" | "empty" | "null", _) => Ok(row),
                    // It stands in for a row, so it is spelt like one.
                    Term::Obj(members) if members.iter().all(|(key, value)| value.is_some() && is_column(key)) => {
                        members.iter_mut().try_for_each(|(key, _)| self.respell(table, key)).map(|()| row)
                    }
                    _ => Ok(other.filter(|other| other.has_labels_of(table))),
                }
            }
            _ => self.check(right, input).map(|_| None),
        }
    }

    fn bind(&mut self, pattern: &mut Pattern<&'s str>, row: RowOf<'a>) -> TransformResult {
        match pattern {
            Pattern::Var(name) => self.names.push((name, row)),
            Pattern::Arr(elements) => elements.iter_mut().try_for_each(|element| self.bind(element, None))?,
            Pattern::Obj(members) => {
                for (key, member) in members {
                    row.map_or(Ok(()), |table| self.respell(table, key))?;
                    self.bind(member, None)?;
                }
            }
        }
        Ok(())
    }

    fn respell(&self, table: &Table, field: &mut Term<'s>) -> TransformResult {
        let Some(label) = plain_text(field) else { return Ok(()) };
        let spelling = table.label(table.column(label).map_err(|error| error.at(self.sources.locate(label)))?);
        if spelling != label {
            *field = text(self.arena.alloc(spelling.to_owned()));
        }
        Ok(())
    }
}

fn text(text: &str) -> Term<'_> {
    Term::Str(None, vec![StrPart::Str(text)])
}
