//! XPath 2.0 over documents without types. What is not implemented is refused when an expression is parsed.

mod atomic;
mod axes;
mod dates;
mod evaluate;
mod functions;
mod lexer;
mod operators;
mod parser;
mod patterns;
mod sequence;
mod syntax;

pub(super) use atomic::{Atomic, normalize_space};
pub(super) use evaluate::Evaluator;
pub(super) use lexer::name_length;
pub(super) use parser::{Parser, Scope};
pub(super) use patterns::translate_facet;
pub(super) use syntax::{Expr, NodeTest, Program, SequenceType};

pub(super) const SCHEMA_NAMESPACE: &str = "http://www.w3.org/2001/XMLSchema";
pub(super) const FUNCTION_NAMESPACE: &str = "http://www.w3.org/2005/xpath-functions";

/// The error is a reason for people.
pub(super) type Result<T> = std::result::Result<T, String>;
