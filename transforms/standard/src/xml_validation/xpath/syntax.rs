//! Parsed expressions.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use regex::Regex;

use super::atomic::{Atomic, Type};
use super::functions::Builtin;
use super::operators::{Arithmetic, Comparison};
use crate::xml_validation::document::{Kind, Name};

/// What the expressions of one rule file share.
#[derive(Default)]
pub(crate) struct Program {
    /// The names that steps look for.
    pub names: IndexSet<Name, RandomState>,
    pub globals: Vec<Expr>,
    /// The bodies of the rule file's own functions. The arguments are the first locals.
    pub functions: Vec<Expr>,
    /// How many slots `Expr::Cached` uses.
    pub cache_size: usize,
    /// The slot of each cached expression that has no variable, by its text.
    pub cache_slots: HashMap<String, usize>,
}

pub(crate) enum Expr {
    Literal(Atomic<'static>),
    Context,
    Root,
    Global(usize),
    /// Counted from the first local of the function or rule.
    Local(usize),
    /// An expression that depends only on the document, and so is evaluated once for it.
    Cached(usize, Box<Expr>),
    Sequence(Vec<Expr>),
    Range(Box<[Expr; 2]>),
    If(Box<[Expr; 3]>),
    /// Each of these three binds the next local, and evaluates its second expression with that.
    Let(Box<[Expr; 2]>),
    For(Box<[Expr; 2]>),
    Quantified {
        every: bool,
        parts: Box<[Expr; 2]>,
    },
    Or(Vec<Expr>),
    And(Vec<Expr>),
    /// Such as `=`, which holds if it does for any pair of items.
    General(Comparison, Box<[Expr; 2]>),
    /// Such as `eq`.
    Value(Comparison, Box<[Expr; 2]>),
    /// `is`, `<<` and `>>`.
    Order(Comparison, Box<[Expr; 2]>),
    Arithmetic(Arithmetic, Box<[Expr; 2]>),
    Union(Vec<Expr>),
    /// `intersect` keeps the nodes that both sides have, and `except` the others.
    Intersect {
        keep: bool,
        parts: Box<[Expr; 2]>,
    },
    InstanceOf(Box<Expr>, SequenceType),
    Cast {
        value: Box<Expr>,
        to: Type,
        optional: bool,
    },
    Castable {
        value: Box<Expr>,
        to: Type,
        optional: bool,
    },
    /// XSLT's `as`.
    Convert(Box<Expr>, SequenceType),
    /// A text node that XSLT makes from items: by `xsl:value-of` with its separator, or as the content of a variable.
    Text(Box<Expr>, Option<String>),
    /// Each part is evaluated for each result of the one before.
    Path(Vec<Expr>),
    Step(Step),
    Filter(Box<Expr>, Vec<Expr>),
    /// With its regular expression, if that is written out.
    Builtin(&'static Builtin, Vec<Expr>, Option<Box<Regex>>),
    Call(usize, Vec<Expr>),
}

impl Expr {
    /// Adds what a pattern such as `/a/b | /c` asks of the root element, unless any element will do.
    pub fn add_root_tests(&self, is_at_root: bool, tests: &mut Vec<NodeTest>) {
        match self {
            Expr::Union(parts) | Expr::Sequence(parts) => {
                parts.iter().for_each(|part| part.add_root_tests(is_at_root, tests));
            }
            Expr::Filter(items, _) => items.add_root_tests(is_at_root, tests),
            Expr::Path(parts) => match &parts[..] {
                [Expr::Root, next, ..] => next.add_root_tests(true, tests),
                parts => parts.iter().take(1).for_each(|first| first.add_root_tests(is_at_root, tests)),
            },
            Expr::Step(Step { axis: Axis::Child, test, .. }) if is_at_root => {
                tests.extend((!matches!(test, NodeTest::Any | NodeTest::Kind(_))).then(|| test.clone()));
            }
            _ => {}
        }
    }

    /// Whether it can be seen, without evaluating it, to give a date or time.
    pub(super) fn is_moment(&self) -> bool {
        match self {
            Expr::Cast { to, .. } => matches!(to, Type::Date | Type::DateTime | Type::Time),
            Expr::Builtin(function, ..) => matches!(function.name, "current-date" | "current-dateTime"),
            Expr::Cached(_, inside) | Expr::Filter(inside, _) => inside.is_moment(),
            Expr::Path(parts) => parts.last().is_some_and(Expr::is_moment),
            _ => false,
        }
    }
}

pub(crate) struct Step {
    pub axis: Axis,
    pub test: NodeTest,
    pub predicates: Vec<Expr>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Axis {
    Child,
    Attribute,
    Itself,
    Descendant,
    DescendantOrSelf,
    Following,
    FollowingSibling,
    Parent,
    Ancestor,
    AncestorOrSelf,
    Preceding,
    PrecedingSibling,
    /// Stands for `//` before a name: only those nodes that have a child or attribute of that name.
    ParentsOfNamed,
}

#[derive(Clone)]
pub(crate) enum NodeTest {
    Any,
    Kind(Kind),
    /// An index into `Program::names`.
    Name(usize),
    Namespace(Kind, String),
    Local(Kind, String),
}

#[derive(Clone)]
pub(crate) enum ItemType {
    Any,
    Node(NodeTest),
    AnyAtomic,
    Atomic(Type),
}

#[derive(Clone)]
pub(crate) struct SequenceType {
    pub item: ItemType,
    pub may_be_empty: bool,
    pub may_be_many: bool,
    /// As it was written, for errors.
    pub text: String,
}
