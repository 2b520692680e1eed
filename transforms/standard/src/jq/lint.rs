//! Finds the assignments and object members whose value can be empty. In jq, the whole object then is.

use std::collections::BTreeMap;

use jaq_core::load::parse::{BinaryOp, Pattern};
use jaq_core::path::{Opt, Part, Path};

use super::syntax::{Term, children, plain_text};

/// The functions that can give nothing, whatever their arguments give. So can `nth` with two arguments.
const CAN_BE_EMPTY: &str = "empty select values nulls booleans numbers finites strings arrays objects iterables scalars \
    limit skip range while match capture scan paths leaf_paths combinations fromstream truncate_stream";
/// The functions that give a result even if their arguments give none.
const NEVER_EMPTY: &str = "map map_values with_entries walk del pick any all isempty add sort_by group_by unique_by \
    min_by max_by IN INDEX recurse debug";

/// A place where a program can lose an object for lack of one value.
pub(super) struct EmptyValue {
    /// Such as ``the assignment to `.dept` ``.
    pub place: String,
    /// The part of the value that can give nothing, such as `[]`.
    pub cause: String,
    /// Whether only a part of the result is lost, such as one element in `map`. No count of results shows that.
    pub is_nested: bool,
}

pub(super) fn empty_values(program: &mut Term) -> Vec<EmptyValue> {
    let mut finder = Finder::default();
    finder.visit(program, false);
    finder.found
}

#[derive(Default)]
struct Finder<'s> {
    /// Why each of the program's own functions can give nothing, by name and number of arguments.
    defined: BTreeMap<(&'s str, usize), Option<&'s str>>,
    found: Vec<EmptyValue>,
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|each| each == name)
}

impl<'s> Finder<'s> {
    /// Gives the part of `term` that can make it empty, if there is one.
    fn visit(&mut self, term: &mut Term<'s>, is_nested: bool) -> Option<&'s str> {
        match term {
            Term::Arr(Some(elements)) => self.visit(elements, true).and(None),
            Term::Obj(members) => members.iter_mut().fold(None, |earlier, (key, value)| {
                let in_key = self.visit(key, is_nested);
                let place =
                    plain_text(key).map_or("a member of an object".to_owned(), |name| format!("the member `{name}`"));
                earlier.or(value.as_mut().and_then(|value| self.visit_value(value, place, is_nested))).or(in_key)
            }),
            Term::BinOp(target, BinaryOp::Assign | BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt, value) => {
                let place = last_field(target)
                    .map_or("an assignment".to_owned(), |name| format!("the assignment to `.{name}`"));
                self.visit_value(value, place, is_nested)
            }
            // An update that gives nothing deletes its target, as `.[] |= select(...)` is meant to.
            Term::BinOp(_, BinaryOp::Update, change) => self.visit(change, true).and(None),
            Term::BinOp(first, BinaryOp::Alt, fallback) => {
                let before = self.found.len();
                self.visit(first, is_nested);
                // The fallback stands in for a whole that is lost, but not for a part.
                let within = self.found.split_off(before);
                self.found.extend(within.into_iter().filter(|value| value.is_nested && !is_nested));
                self.visit(fallback, is_nested)
            }
            Term::BinOp(left, BinaryOp::Comma, right) => self.visit(left, true).and(self.visit(right, true)),
            // `.lines[] as $line | …` is a loop, but these bind what is meant to be one value.
            Term::BinOp(source, BinaryOp::Pipe(Some(Pattern::Var(name))), body)
                if matches!(**source, Term::Call("first" | "last" | "nth" | "capture" | "match", _))
                    || matches!(**body, Term::BinOp(_, BinaryOp::Assign, _)) && !matches!(**source, Term::Path(..)) =>
            {
                self.visit_value(source, format!("`{name}`"), is_nested).or(self.visit(body, is_nested))
            }
            Term::Call("setpath", arguments) if arguments.len() == 2 => {
                self.visit_value(&mut arguments[1], "`setpath`".to_owned(), is_nested)
            }
            // After `.lines[] |`, one line can be lost while the others give results.
            Term::BinOp(left, BinaryOp::Pipe(_), right) => {
                let cause = self.visit(left, is_nested);
                cause.or(self.visit(right, is_nested || cause == Some("[]")))
            }
            Term::Def(definitions, body) => {
                let outer = self.defined.clone();
                for definition in definitions {
                    let cause = self.visit(&mut definition.body, true);
                    self.defined.insert((definition.name, definition.args.len()), cause);
                }
                let cause = self.visit(body, is_nested);
                self.defined = outer;
                cause
            }
            Term::Call(name, arguments) => {
                let (name, defined) = (*name, self.defined.get(&(*name, arguments.len())).copied());
                if defined.is_some() || is_among(NEVER_EMPTY, name) {
                    return self.visit_children(term, true).and(None).or(defined.flatten());
                }
                let own = (is_among(CAN_BE_EMPTY, name) || name == "nth" && arguments.len() == 2).then_some(name);
                own.or(self.visit_children(term, is_nested))
            }
            Term::Fold("reduce", source, _, arguments) => {
                self.visit(source, true);
                arguments.iter_mut().fold(None, |earlier, argument| earlier.or(self.visit(argument, is_nested)))
            }
            _ => {
                let own = match term {
                    Term::Fold(name, ..) => Some(*name),
                    Term::Break(_) => Some("break"),
                    Term::TryCatch(_, None) => Some("?"),
                    Term::Path(_, Path(steps)) => steps.iter().find_map(|step| match step {
                        (Part::Range(None, None), _) => Some("[]"),
                        (_, Opt::Optional) => Some("?"),
                        _ => None,
                    }),
                    _ => None,
                };
                own.or(self.visit_children(term, is_nested))
            }
        }
    }

    fn visit_children(&mut self, term: &mut Term<'s>, is_nested: bool) -> Option<&'s str> {
        children(term).into_iter().fold(None, |earlier, child| earlier.or(self.visit(child, is_nested)))
    }

    /// Reports `value` if it can be empty, unless a place within it is already reported for that.
    fn visit_value(&mut self, value: &mut Term<'s>, place: String, is_nested: bool) -> Option<&'s str> {
        let before = self.found.len();
        let cause = self.visit(value, is_nested)?;
        if !self.found[before..].iter().any(|within| within.is_nested == is_nested) {
            self.found.push(EmptyValue { place, cause: cause.to_owned(), is_nested });
        }
        Some(cause)
    }
}

fn last_field<'s>(target: &Term<'s>) -> Option<&'s str> {
    let Term::Path(_, Path(steps)) = target else { return None };
    if let (Part::Index(key), _) = steps.last()? { plain_text(key) } else { None }
}
