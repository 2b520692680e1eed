//! What can be told of a term without running it. Where in doubt, the answer is no.
//!
//! The interpreter copies a string, array or object before it changes one that something else still holds. With this
//! answer the rewriter lets go of such values early, so that a loop which extends one takes linear time.

use jaq_core::load::parse::BinaryOp;

use super::syntax::{Term, children};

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
