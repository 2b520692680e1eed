//! A compiled program: a tree in which every name has been resolved and every literal read.

use ecow::EcoString;

use crate::jq::builtins::{Generator, Plain};
use crate::jq::value::{Outcome, Value};
use crate::number::Num;

/// What a program can ask of a path as well as of a value. A binding is named by how many lie within it.
#[derive(Default)]
pub enum Node {
    #[default]
    Identity,
    Empty,
    /// `..`
    Recurse,
    /// A filter that was passed as an argument.
    Parameter(usize),
    Call(Box<Call>),
    Pipe(Box<[Node; 2]>),
    Comma(Vec<Node>, Box<Node>),
    /// `source as $x | body`
    Bind(Box<(Source, Node)>),
    /// `//`
    Alternative(Box<[Node; 2]>),
    If(Box<[Node; 3]>),
    Try(Box<[Node; 2]>),
    /// Its errors get this text before their own.
    Named(Box<Node>, Box<str>),
    Label(Box<Node>),
    Break(usize),
    Fold(Box<Fold>),
    /// Steps from `.` that need no index.
    Steps(Vec<(Step, OnError)>),
    Path(Box<Node>, Path),
    /// A count, and what it counts the results of.
    Limit(Box<[Node; 2]>),
    Skip(Box<[Node; 2]>),
    Last(Box<Node>),
    Expression(Expression),
}

/// What makes a new value, and so has no path.
pub enum Expression {
    Number(Num),
    Text(EcoString),
    Variable(usize),
    /// `[f]`
    Collect(Box<Node>),
    /// Keys and values in turn.
    Object(Vec<Node>),
    Binary(Box<[Node; 2]>, fn(Value, Value) -> Outcome),
    Plain(Plain, Vec<Node>),
    Generator(Generator, Vec<Node>),
    /// `path |= change`. The other assignments are made of this.
    Update(Path, Box<Node>),
}

pub struct Call {
    /// Its position among the program's functions.
    pub function: usize,
    /// How many of the caller's bindings the function cannot see.
    pub hidden: usize,
    /// The function has these bound first, and then the values.
    pub filters: Vec<Node>,
    pub values: Vec<Node>,
}

/// `values as PATTERN`. Each value is bound, and then each of `parts`, which take it apart.
pub struct Source {
    pub values: Node,
    pub parts: Vec<Node>,
}

pub struct Fold {
    pub source: Source,
    pub initial: Node,
    pub update: Node,
    /// Present for `foreach`.
    pub extract: Option<Node>,
}

pub struct Path {
    pub steps: Vec<(Step, OnError)>,
    /// What the steps use, in their order.
    pub indexes: Vec<Node>,
}

pub enum Step {
    Field(EcoString),
    /// It uses one index.
    Index,
    /// It uses two.
    Slice,
    /// `[]`
    Each,
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnError {
    Fail,
    /// `?`
    GiveNothing,
}

impl From<Expression> for Node {
    fn from(expression: Expression) -> Self {
        Node::Expression(expression)
    }
}
