//! Walking a parsed program, and giving its operators jq's precedence.

use std::mem::take;

use jaq_core::load::lex::{StrPart, Tok, Token};
use jaq_core::load::parse::{BinaryOp, Pattern};
use jaq_core::ops::Math;
use jaq_core::path::{Part, Path};

pub(super) type Term<'s> = jaq_core::load::parse::Term<&'s str>;

/// No program can spell this word.
const REMAINDER: &str = "!remainder";

/// Turns each `%` into `* REMAINDER *`.
///
/// The parser binds `%` tighter than `*` and `/`, whereas jq gives all three one level. Its tree keeps no brackets, so
/// the tree alone cannot be corrected.
pub(super) fn mark_remainders(tokens: &mut Vec<Token<&str>>) {
    for mut token in take(tokens) {
        mark_within(&mut token);
        match token {
            Token("%", Tok::Sym) => {
                tokens.extend([Token("*", Tok::Sym), Token(REMAINDER, Tok::Word), Token("*", Tok::Sym)]);
            }
            other => tokens.push(other),
        }
    }
}

fn mark_within(token: &mut Token<&str>) {
    match &mut token.1 {
        Tok::Block(tokens) => mark_remainders(tokens),
        Tok::Str(parts) => interpolated(parts).for_each(mark_within),
        _ => {}
    }
}

/// Turns each `(a * REMAINDER) * b` into `a % b`.
pub(super) fn restore_remainders(term: &mut Term) {
    if let Term::BinOp(left, operator, _) = term
        && let Term::BinOp(dividend, _, marker) = &mut **left
        && matches!(**marker, Term::Call(REMAINDER, _))
    {
        **left = take(dividend);
        *operator = BinaryOp::Math(Math::Rem);
    }
    children(term).into_iter().for_each(restore_remainders);
}

fn interpolated<'a, T>(parts: &'a mut [StrPart<&str, T>]) -> impl Iterator<Item = &'a mut T> {
    parts.iter_mut().filter_map(|part| match part {
        StrPart::Term(inner) => Some(inner),
        _ => None,
    })
}

/// The terms directly within `term`.
pub(super) fn children<'a, 's>(term: &'a mut Term<'s>) -> Vec<&'a mut Term<'s>> {
    let mut children: Vec<&mut Term<'s>> = Vec::new();
    match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Var(_) | Term::Break(_) | Term::Arr(None) => {}
        Term::Neg(inner) | Term::Label(_, inner) | Term::Arr(Some(inner)) => children.push(inner),
        Term::Call(_, arguments) => children.extend(arguments),
        Term::Str(_, parts) => children.extend(interpolated(parts)),
        Term::Obj(members) => {
            members.iter_mut().for_each(|(key, value)| children.extend(value.iter_mut().chain([key])))
        }
        Term::BinOp(left, operator, right) => {
            if let BinaryOp::Pipe(Some(pattern)) = operator {
                pattern_keys(pattern, &mut children);
            }
            children.extend([&mut **left, &mut **right]);
        }
        Term::Fold(_, source, pattern, arguments) => {
            pattern_keys(pattern, &mut children);
            children.extend(arguments.iter_mut().chain([&mut **source]));
        }
        Term::TryCatch(body, handler) => children.extend(handler.as_deref_mut().into_iter().chain([&mut **body])),
        Term::IfThenElse(branches, otherwise) => {
            branches.iter_mut().for_each(|(condition, branch)| children.extend([condition, branch]));
            children.extend(otherwise.as_deref_mut());
        }
        Term::Def(definitions, body) => {
            children.extend(definitions.iter_mut().map(|definition| &mut definition.body));
            children.push(body);
        }
        Term::Path(start, Path(parts)) => {
            children.push(start);
            parts.iter_mut().for_each(|(part, _)| match part {
                Part::Index(index) => children.push(index),
                Part::Range(from, to) => children.extend(from.iter_mut().chain(to)),
            });
        }
    }
    children
}

fn pattern_keys<'a, 's>(pattern: &'a mut Pattern<&'s str>, keys: &mut Vec<&'a mut Term<'s>>) {
    match pattern {
        Pattern::Var(_) => {}
        Pattern::Arr(elements) => elements.iter_mut().for_each(|element| pattern_keys(element, keys)),
        Pattern::Obj(members) => members.iter_mut().for_each(|(key, member)| {
            keys.push(key);
            pattern_keys(member, keys);
        }),
    }
}

/// The text of a string that has no interpolation, and as long as the rewriter has not been at it, no escape.
pub(super) fn plain_text<'s>(term: &Term<'s>) -> Option<&'s str> {
    let Term::Str(None, parts) = term else { return None };
    if let [StrPart::Str(text)] = parts[..] { Some(text) } else { None }
}
