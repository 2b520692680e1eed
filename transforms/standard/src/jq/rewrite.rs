//! Changes a parsed program where the interpreter would be slow, vague in its errors, or unlike jq.
//!
//! The functions that this calls start with `!`, so no program can name or redefine them.

use std::collections::BTreeSet;
use std::mem::take;

use jaq_core::load::Arena;
use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Pattern};
use jaq_core::ops::{Cmp, Math};
use jaq_core::path::{Opt, Part, Path};

use super::analysis::ignores_input;
use super::sources::Sources;
use super::syntax::{Term, children, plain_text};

pub(super) struct Rewriter<'s> {
    arena: &'s Arena,
    pub sources: Sources<'s>,
    /// The names of the program's own functions and their parameters.
    defined: BTreeSet<&'s str>,
    /// Whether an enclosing term already names itself in errors.
    is_named: bool,
    /// The expressions that errors name, by the number that `!at` gets.
    pub places: Vec<String>,
    pub reads_envelope: bool,
}

fn binary<'s>(left: Term<'s>, operator: BinaryOp<&'s str>, right: Term<'s>) -> Term<'s> {
    Term::BinOp(Box::new(left), operator, Box::new(right))
}

/// The interpreter would join the parts with `+`, which refuses two amounts such as those in `"\(1.5)\(2.5)"`.
fn interpolation<'s>(format: Option<&'s str>, parts: Vec<StrPart<&'s str, Term<'s>>>) -> Term<'s> {
    let parts = parts.into_iter().map(|part| Term::Str(format, vec![part]));
    parts
        .reduce(|left, right| append(left, right, |left, right| Term::Call("!concatenate", vec![left, right])))
        .unwrap_or_default()
}

/// In `. + $a + $b` the input is kept for `$b` while `$a` is added, and so is copied. `. + $a | . + $b` lets go of it.
fn append<'s>(left: Term<'s>, mut right: Term<'s>, join: fn(Term<'s>, Term<'s>) -> Term<'s>) -> Term<'s> {
    if matches!(left, Term::BinOp(..) | Term::Call(..) | Term::IfThenElse(..)) && ignores_input(&mut right) {
        return binary(left, BinaryOp::Pipe(None), join(Term::Id, right));
    }
    join(left, right)
}

impl<'s> Rewriter<'s> {
    pub fn new(arena: &'s Arena, sources: Sources<'s>) -> Self {
        let (defined, places) = Default::default();
        Self { arena, sources, defined, is_named: false, places, reads_envelope: false }
    }

    fn number(&self, number: usize) -> Term<'s> {
        Term::Num(self.arena.alloc(number.to_string()))
    }

    pub fn rewrite(&mut self, term: &mut Term<'s>) {
        if let Term::Str(_, parts) = term {
            self.merge_literals(parts);
        }
        let place = self.place(term);
        let was_named = self.is_named;
        self.is_named |= place.is_some();
        self.descend(term);
        self.is_named = was_named;
        // A loop's source would keep the input, which in a nested loop is the state that is to be extended.
        if let Term::Fold(_, source, ..) = term
            && ignores_input(source)
        {
            **source = binary(Term::Num("0"), BinaryOp::Pipe(None), take(source));
        }
        *term = match take(term) {
            Term::BinOp(left, operator, right) => self.operation(*left, operator, *right),
            Term::Str(format, parts) if parts.len() > 1 => interpolation(format, parts),
            other => other,
        };
        if let Some(place) = place {
            *term = Term::Call("!at", vec![take(term), self.number(self.places.len())]);
            self.places.push(place);
        }
    }

    fn descend(&mut self, term: &mut Term<'s>) {
        match term {
            Term::Var(name) => self.reads_envelope |= *name == "$message",
            // `!at` around the target would keep it from being changed in place.
            Term::BinOp(
                target,
                BinaryOp::Assign | BinaryOp::Update | BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt,
                right,
            ) => {
                self.descend(target);
                return self.rewrite(right);
            }
            Term::Def(definitions, _) => {
                self.defined.extend(definitions.iter().flat_map(|each| each.args.iter().chain([&each.name])));
            }
            _ => {}
        }
        children(term).into_iter().for_each(|child| self.rewrite(child));
    }

    /// The parser makes a part of each escape. Afterwards a string with no interpolation has exactly one part.
    fn merge_literals(&self, parts: &mut Vec<StrPart<&'s str, Term<'s>>>) {
        let mut text = String::new();
        for part in take(parts) {
            match part {
                StrPart::Str(plain) => text += plain,
                StrPart::Char(escaped) => text.push(escaped),
                term if text.is_empty() => parts.push(term),
                term => parts.extend([StrPart::Str(self.arena.alloc(take(&mut text)).as_str()), term]),
            }
        }
        if !text.is_empty() || parts.is_empty() {
            parts.push(StrPart::Str(self.arena.alloc(text).as_str()));
        }
    }

    fn operation(&self, left: Term<'s>, operator: BinaryOp<&'s str>, right: Term<'s>) -> Term<'s> {
        let function = match operator {
            BinaryOp::Math(Math::Add) => {
                return append(left, right, |left, right| binary(left, BinaryOp::Math(Math::Add), right));
            }
            BinaryOp::Cmp(Cmp::Lt) => "!<",
            BinaryOp::Cmp(Cmp::Le) => "!<=",
            BinaryOp::Cmp(Cmp::Gt) => "!>",
            BinaryOp::Cmp(Cmp::Ge) => "!>=",
            // `"0" * 3` pads, whereas a string from the payload is a quantity, or a blank one.
            BinaryOp::Math(Math::Mul) if plain_text(&left).is_some() => "!repeat",
            BinaryOp::Math(Math::Div) if plain_text(&right).is_some() => "!split",
            BinaryOp::Assign | BinaryOp::Update | BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt => {
                return self.assignment(left, operator, right);
            }
            _ => return binary(left, operator, right),
        };
        Term::Call(function, vec![left, right])
    }

    /// The interpreter changes a target while it walks to it. That is quick, but it leaves nulls along a way that
    /// leads to nothing, and shifts the elements that are still to be deleted. jq finds the paths first.
    fn assignment(&self, target: Term<'s>, operator: BinaryOp<&'s str>, right: Term<'s>) -> Term<'s> {
        let may_delete = matches!(operator, BinaryOp::Update);
        let is_plain_step = |(part, opt): &(Part<Term>, Opt)| match (part, opt) {
            (Part::Index(index), Opt::Essential) => {
                !may_delete || matches!(index, Term::Num(_) | Term::Str(..) | Term::Var(_))
            }
            (Part::Range(..), Opt::Essential) => true,
            (_, Opt::Optional) => false,
        };
        if let Term::Path(start, Path(steps)) = &target
            && matches!(**start, Term::Id)
            && steps.iter().all(is_plain_step)
            && !(may_delete && matches!(steps[..], [.., (Part::Index(_), _), (Part::Index(_), _)]))
        {
            return binary(target, operator, right);
        }
        let given = Term::Var("$!given");
        let change = match operator {
            BinaryOp::Update => return Term::Call("!modify", vec![target, right]),
            BinaryOp::UpdateMath(math) => binary(Term::Id, BinaryOp::Math(math), given),
            BinaryOp::UpdateAlt => binary(Term::Id, BinaryOp::Alt, given),
            _ => given,
        };
        binary(right, BinaryOp::Pipe(Some(Pattern::Var("$!given"))), Term::Call("!modify", vec![target, change]))
    }

    /// The text by which an error should name `term`: a small expression that uses a field, such as `.qty * 2`.
    /// In a resource, any small expression is named, with its file and line.
    fn place(&self, term: &mut Term<'s>) -> Option<String> {
        let can_fail_vaguely = match term {
            Term::BinOp(_, BinaryOp::Cmp(Cmp::Eq | Cmp::Ne), _) => false,
            Term::BinOp(..) => true,
            Term::Path(_, Path(steps)) => steps.iter().any(|step| matches!(step, (Part::Range(..), Opt::Essential))),
            _ => false,
        };
        let names_a_field = |text: &String| text.split('.').skip(1).any(|after| after.starts_with(char::is_alphabetic));
        let text = (can_fail_vaguely && !self.is_named).then(|| self.spell(term, 0)).flatten()?;
        match self.sources.resource_line(term) {
            Some(line) => Some(format!("{line}: `{text}`")),
            None => names_a_field(&text).then(|| format!("`{text}`")),
        }
    }

    fn spell(&self, term: &Term<'s>, depth: usize) -> Option<String> {
        let inner = |term| self.spell(term, depth + 1).filter(|_| depth < 4);
        Some(match term {
            Term::Id => ".".to_owned(),
            Term::Num(text) | Term::Var(text) => (*text).to_owned(),
            Term::Str(..) => format!("\"{}\"", plain_text(term)?),
            // What `error` throws must reach `catch` as it is.
            Term::Call(name, arguments) if *name != "error" && !self.defined.contains(name) => match &arguments[..] {
                [] => (*name).to_owned(),
                [argument @ (Term::Num(_) | Term::Str(..))] => format!("{name}({})", inner(argument)?),
                _ => return None,
            },
            Term::Path(start, Path(steps)) => {
                let mut text = if let Term::Id = **start { String::new() } else { inner(start)? };
                for (part, _) in steps {
                    let dot = if text.is_empty() { "." } else { "" };
                    text += &match part {
                        Part::Index(key @ Term::Str(..)) => format!(".{}", plain_text(key)?),
                        Part::Index(index) => format!("{dot}[{}]", inner(index)?),
                        Part::Range(None, None) => format!("{dot}[]"),
                        Part::Range(..) => return None,
                    };
                }
                text
            }
            Term::BinOp(left, operator, right) if depth < 4 => {
                let operator = match operator {
                    BinaryOp::Math(math) => math.as_str(),
                    BinaryOp::Cmp(comparison) => comparison.as_str(),
                    BinaryOp::Pipe(None) => "|",
                    _ => return None,
                };
                let text = format!("{} {operator} {}", inner(left)?, inner(right)?);
                if depth == 0 { text } else { format!("({text})") }
            }
            _ => return None,
        })
    }
}
