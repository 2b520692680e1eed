//! What can be told of a term without running it. Where in doubt, each answer is no.
//!
//! The interpreter copies a string, array or object before it changes one that something else still holds. With these
//! answers the rewriter lets go of such values early, so that a loop which extends one takes linear time.

use std::collections::BTreeSet;

use jaq_core::load::parse::BinaryOp;
use jaq_core::path::{Part, Path};

use super::syntax::{Term, children};

/// Common functions that give at most one result if their arguments do.
const SINGLE: &str = "null true false empty error not select type length tonumber tostring toboolean tojson fromjson \
    abs round floor ceil add min max map first last keys has getpath setpath split join test sub gsub trim ltrim rtrim \
    ltrimstr rtrimstr ascii_downcase ascii_upcase todate fromdate strftime strptime gmtime mktime";

/// Whether `term` gives the same whatever `.` is.
pub(super) fn ignores_input(term: &mut Term) -> bool {
    match term {
        // The rewriter's own functions, but for this one, pass their input only to their arguments.
        Term::Call(name, _) if !name.starts_with('!') || *name == "!modify" => false,
        Term::Id | Term::Recurse | Term::Def(..) | Term::IfThenElse(_, None) => false,
        Term::Obj(members)
            if members.iter().any(|member| matches!(member, (key, None) if !matches!(key, Term::Var(_)))) =>
        {
            false
        }
        Term::BinOp(first, BinaryOp::Pipe(None), _) | Term::TryCatch(first, _) => ignores_input(first),
        Term::BinOp(_, BinaryOp::Assign | BinaryOp::Update | BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt, _) => false,
        _ => children(term).into_iter().all(ignores_input),
    }
}

/// Whether `term` gives at most one result. `defined` has the names of the program's own functions.
pub(super) fn is_single(term: &mut Term, defined: &BTreeSet<&str>) -> bool {
    match term {
        Term::Arr(_) => true,
        Term::Recurse | Term::Def(..) | Term::BinOp(_, BinaryOp::Comma, _) => false,
        Term::Fold(kind, _, _, arguments) => {
            *kind == "reduce" && arguments.iter_mut().all(|argument| is_single(argument, defined))
        }
        Term::Path(_, Path(steps)) if steps.iter().any(|(step, _)| matches!(step, Part::Range(None, None))) => false,
        Term::Call(name, _) if defined.contains(*name) || SINGLE.split(' ').all(|single| single != *name) => false,
        _ => children(term).into_iter().all(|child| is_single(child, defined)),
    }
}
