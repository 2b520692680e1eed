//! Parses an expression and resolves its names.

use std::collections::HashMap;

use super::atomic::{Atomic, Type};
use super::functions::{Implicit, builtin};
use super::lexer::{Class, Token, tokens};
use super::operators::{Arithmetic, Comparison};
use super::syntax::{Axis, Expr, ItemType, NodeTest, Program, SequenceType, Step};
use super::{FUNCTION_NAMESPACE, Result, SCHEMA_NAMESPACE, patterns};
use crate::xml_validation::document::{Kind, Name};

/// These two bound the stack that parsing and dropping an expression take.
const MAX_NESTING: usize = 40;
const MAX_CHAIN: usize = 100;

/// The names that an expression may use.
#[derive(Default)]
pub(crate) struct Scope {
    /// A prefix has `None` if it is declared with several URIs.
    pub namespaces: HashMap<String, Option<String>>,
    pub globals: HashMap<String, usize>,
    /// By namespace, local name and number of arguments.
    pub functions: HashMap<(String, String, usize), usize>,
    pub locals: Vec<String>,
}

impl Scope {
    /// The name of the local that `current()` reads. No variable can have it.
    pub const CURRENT: &str = "current()";

    fn namespace(&self, prefix: &str) -> Result<String> {
        match self.namespaces.get(prefix) {
            Some(Some(uri)) => Ok(uri.clone()),
            Some(None) => Err(format!("the prefix `{prefix}` is declared for several namespaces")),
            None => Err(format!("the prefix `{prefix}` is not declared; add an <ns> for it")),
        }
    }

    /// The namespace and the local name. `default` is the namespace of a name with no prefix.
    pub fn expand<'n>(&self, name: &'n str, default: &str) -> Result<(String, &'n str)> {
        match name.split_once(':') {
            Some((prefix, local)) => Ok((self.namespace(prefix)?, local)),
            None => Ok((default.to_owned(), name)),
        }
    }
}

/// What the expression being parsed depends on.
#[derive(Clone, Copy)]
struct Needs {
    root: bool,
    focus: bool,
    lowest_local: usize,
}

const NOTHING: Needs = Needs { root: false, focus: false, lowest_local: usize::MAX };

pub(crate) struct Parser<'a> {
    source: &'a str,
    tokens: Vec<Token>,
    at: usize,
    program: &'a mut Program,
    scope: &'a mut Scope,
    needs: Needs,
    nesting: usize,
    /// In a pattern, and outside its predicates. Errors are treated differently there, so nothing is cached.
    in_pattern: bool,
}

fn pair(left: Expr, right: Expr) -> Box<[Expr; 2]> {
    Box::new([left, right])
}

fn step(axis: Axis, test: NodeTest) -> Expr {
    Expr::Step(Step { axis, test, predicates: Vec::new() })
}

/// One expression stands for itself.
fn join(parts: Vec<Expr>, several: fn(Vec<Expr>) -> Expr) -> Expr {
    <[Expr; 1]>::try_from(parts).map_or_else(several, |[only]| only)
}

impl<'a> Parser<'a> {
    /// Reads all of `source` with `read`, which is `expression`, `pattern` or `sequence_type`.
    pub fn parse<T>(
        source: &'a str,
        program: &'a mut Program,
        scope: &'a mut Scope,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut parser = Self {
            source,
            tokens: tokens(source)?,
            at: 0,
            program,
            scope,
            needs: NOTHING,
            nesting: 0,
            in_pattern: false,
        };
        let parsed = read(&mut parser)?;
        if parser.class() == Class::End { Ok(parsed) } else { parser.unexpected("the end") }
    }

    fn class(&self) -> Class {
        self.tokens[self.at].class
    }

    /// The text of a token ahead. That of a string has its quotes, so it is never taken for a keyword.
    fn peek(&self, ahead: usize) -> &'a str {
        self.tokens.get(self.at + ahead).map_or("", |token| &self.source[token.span.clone()])
    }

    fn next(&mut self) -> &'a str {
        let text = self.peek(0);
        self.at += usize::from(self.class() != Class::End);
        text
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.peek(0) == text;
        self.at += usize::from(is_next);
        is_next
    }

    fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        match &self.source[self.tokens[self.at].span.start..] {
            "" => Err(format!("expected {wanted} at the end")),
            rest => Err(format!("expected {wanted} at `{rest:.40}`")),
        }
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { self.unexpected(&format!("`{text}`")) }
    }

    fn name(&mut self) -> Result<&'a str> {
        if self.class() == Class::Name { Ok(self.next()) } else { self.unexpected("a name") }
    }

    fn text_since(&self, first: usize) -> &'a str {
        &self.source[self.tokens[first].span.start..self.tokens[self.at - 1].span.end]
    }

    fn separated(&mut self, separators: &[&str], read: fn(&mut Self) -> Result<Expr>) -> Result<Vec<Expr>> {
        let mut parts = vec![read(self)?];
        while separators.iter().any(|separator| self.eat(separator)) {
            parts.push(read(self)?);
        }
        Ok(parts)
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Result<Expr>) -> Result<Expr> {
        if self.nesting == MAX_NESTING {
            return Err(format!("the expression is nested more than {MAX_NESTING} deep"));
        }
        self.nesting += 1;
        let expr = read(self);
        self.nesting -= 1;
        expr
    }

    /// Reads a predicate or a later step, whose focus is not that of the expression around it.
    fn refocused(&mut self, read: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let focus = self.needs.focus;
        let expr = read(self);
        self.needs.focus = focus;
        expr
    }

    /// Marks an expression that depends only on the document. Otherwise, a rule for each line of an invoice that looks
    /// at all its lines would take quadratic time.
    fn cached(&mut self, read: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let first = self.at;
        let outer = std::mem::replace(&mut self.needs, NOTHING);
        let expr = read(self)?;
        let Needs { root, focus, lowest_local } = self.needs;
        self.needs = Needs {
            root: root || outer.root,
            focus: focus || outer.focus,
            lowest_local: lowest_local.min(outer.lowest_local),
        };
        if self.in_pattern
            || !root
            || focus
            || lowest_local < self.scope.locals.len()
            || matches!(expr, Expr::Cached(..))
        {
            return Ok(expr);
        }
        let text = self.text_since(first);
        let fresh = self.program.cache_size;
        let slot =
            if text.contains('$') { fresh } else { *self.program.cache_slots.entry(text.into()).or_insert(fresh) };
        self.program.cache_size += usize::from(slot == fresh);
        Ok(Expr::Cached(slot, Box::new(expr)))
    }

    pub fn expression(&mut self) -> Result<Expr> {
        Ok(join(self.separated(&[","], Self::single)?, Expr::Sequence))
    }

    /// An XSLT pattern, as the expression that gives all the nodes that it matches.
    pub fn pattern(&mut self) -> Result<Expr> {
        let branch = |parser: &mut Self| {
            let first = parser.at;
            parser.needs = NOTHING;
            let absolute = parser.path()?;
            if !parser.needs.focus {
                return Ok(absolute);
            }
            parser.at = first;
            parser.steps(vec![Expr::Root], true)
        };
        self.in_pattern = true;
        Ok(Expr::Union(self.separated(&["|", "union"], branch)?))
    }

    fn single(&mut self) -> Result<Expr> {
        self.nested(|parser| match (parser.peek(0), parser.peek(1)) {
            ("for" | "some" | "every", "$") => {
                let keyword = parser.next();
                parser.binding(keyword)
            }
            ("if", "(") => parser.conditional(),
            _ => Ok(join(parser.separated(&["or"], Self::conjunction)?, Expr::Or)),
        })
    }

    fn conditional(&mut self) -> Result<Expr> {
        self.at += 2;
        let condition = self.expression()?;
        self.expect(")")?;
        self.expect("then")?;
        let then = self.single()?;
        self.expect("else")?;
        Ok(Expr::If(Box::new([condition, then, self.single()?])))
    }

    fn binding(&mut self, keyword: &str) -> Result<Expr> {
        self.expect("$")?;
        let name = self.name()?;
        self.expect("in")?;
        let items = self.single()?;
        self.scope.locals.push(name.to_owned());
        let body = if self.eat(",") {
            self.nested(|parser| parser.binding(keyword))?
        } else {
            self.expect(if keyword == "for" { "return" } else { "satisfies" })?;
            self.single()?
        };
        self.scope.locals.pop();
        let parts = pair(items, body);
        Ok(if keyword == "for" { Expr::For(parts) } else { Expr::Quantified { every: keyword == "every", parts } })
    }

    fn conjunction(&mut self) -> Result<Expr> {
        Ok(join(self.separated(&["and"], |parser| parser.cached(Self::comparison))?, Expr::And))
    }

    fn comparison(&mut self) -> Result<Expr> {
        let left = self.range()?;
        let comparison = match self.peek(0) {
            "=" | "eq" | "is" => Comparison::Equal,
            "!=" | "ne" => Comparison::NotEqual,
            "<" | "lt" | "<<" => Comparison::Less,
            "<=" | "le" => Comparison::LessOrEqual,
            ">" | "gt" | ">>" => Comparison::Greater,
            ">=" | "ge" => Comparison::GreaterOrEqual,
            _ => return Ok(left),
        };
        let is_word = self.class() == Class::Name;
        let make = match self.next() {
            "is" | "<<" | ">>" => Expr::Order,
            _ if is_word => Expr::Value,
            _ => Expr::General,
        };
        Ok(make(comparison, pair(left, self.range()?)))
    }

    fn range(&mut self) -> Result<Expr> {
        let from = self.additive()?;
        Ok(if self.eat("to") { Expr::Range(pair(from, self.additive()?)) } else { from })
    }

    /// Operators of one precedence, which group from the left.
    fn chain<T: Copy>(
        &mut self,
        operators: &[(&str, T)],
        operand: fn(&mut Self) -> Result<Expr>,
        make: fn(T, Box<[Expr; 2]>) -> Expr,
    ) -> Result<Expr> {
        let mut left = operand(self)?;
        for _ in 0..MAX_CHAIN {
            let Some((_, operator)) = operators.iter().find(|(text, _)| self.eat(text)) else { return Ok(left) };
            let parts = pair(left, operand(self)?);
            if parts.iter().any(Expr::is_moment) {
                return Err("calculating with dates and times needs durations, which are not supported".into());
            }
            left = make(*operator, parts);
        }
        Err(format!("the expression has {MAX_CHAIN} or more operators in a row"))
    }

    fn additive(&mut self) -> Result<Expr> {
        self.chain(&[("+", Arithmetic::Add), ("-", Arithmetic::Subtract)], Self::multiplicative, Expr::Arithmetic)
    }

    fn multiplicative(&mut self) -> Result<Expr> {
        use Arithmetic::{Divide, DivideWhole, Modulo, Multiply};
        let operators = [("*", Multiply), ("div", Divide), ("idiv", DivideWhole), ("mod", Modulo)];
        self.chain(&operators, Self::union, Expr::Arithmetic)
    }

    fn union(&mut self) -> Result<Expr> {
        let intersection = |parser: &mut Self| {
            let make = |keep, parts| Expr::Intersect { keep, parts };
            parser.chain(&[("intersect", true), ("except", false)], Self::typed, make)
        };
        Ok(join(self.separated(&["|", "union"], intersection)?, Expr::Union))
    }

    fn typed(&mut self) -> Result<Expr> {
        let mut expr = self.signed()?;
        for keyword in ["cast", "castable"] {
            if self.eat(keyword) {
                self.expect("as")?;
                let value = Box::new(expr);
                let to = self.atomic_type()?;
                let optional = self.eat("?");
                expr = match keyword {
                    "cast" => Expr::Cast { value, to, optional },
                    _ => Expr::Castable { value, to, optional },
                };
            }
        }
        if self.eat("instance") {
            self.expect("of")?;
            expr = Expr::InstanceOf(Box::new(expr), self.sequence_type()?);
        }
        Ok(expr)
    }

    fn signed(&mut self) -> Result<Expr> {
        let sign = match self.peek(0) {
            "-" => -1,
            "+" => 1,
            _ => return self.cached(Self::path),
        };
        self.at += 1;
        let sign = Expr::Literal(Atomic::integer(sign));
        Ok(Expr::Arithmetic(Arithmetic::Multiply, pair(sign, self.nested(Self::signed)?)))
    }

    fn atomic_type(&mut self) -> Result<Type> {
        let name = self.name()?;
        let (namespace, local) = self.scope.expand(name, "")?;
        Type::named(local).filter(|_| namespace == SCHEMA_NAMESPACE).ok_or(format!("the type {name} is not supported"))
    }

    pub fn sequence_type(&mut self) -> Result<SequenceType> {
        let first = self.at;
        let item = if let Some(test) = self.kind_test()? {
            ItemType::Node(test)
        } else if self.eat("item") {
            self.expect("(")?;
            self.expect(")")?;
            ItemType::Any
        } else if self.eat("xs:anyAtomicType") {
            ItemType::AnyAtomic
        } else {
            ItemType::Atomic(self.atomic_type()?)
        };
        let occurrence = ["?", "*", "+"].into_iter().find(|sign| self.eat(sign));
        Ok(SequenceType {
            item,
            may_be_empty: matches!(occurrence, Some("?" | "*")),
            may_be_many: matches!(occurrence, Some("+" | "*")),
            text: self.text_since(first).to_owned(),
        })
    }

    fn path(&mut self) -> Result<Expr> {
        if !matches!(self.peek(0), "/" | "//") {
            let first = self.step()?;
            return if matches!(self.peek(0), "/" | "//") {
                let descends = self.next() == "//";
                self.steps(vec![first], descends)
            } else {
                Ok(first)
            };
        }
        self.needs.root = true;
        let descends = self.next() == "//";
        let has_step = self.class() == Class::Name || matches!(self.peek(0), "*" | "@" | "." | ".." | "(" | "$");
        if descends || has_step { self.steps(vec![Expr::Root], descends) } else { Ok(Expr::Root) }
    }

    /// The steps after a `/`, or after a `//` if `descends`.
    fn steps(&mut self, mut parts: Vec<Expr>, mut descends: bool) -> Result<Expr> {
        loop {
            let next = self.refocused(Self::step)?;
            parts.extend(descends.then(|| match &next {
                Expr::Step(Step { axis: Axis::Child | Axis::Attribute, test: test @ NodeTest::Name(_), .. }) => {
                    step(Axis::ParentsOfNamed, test.clone())
                }
                _ => step(Axis::DescendantOrSelf, NodeTest::Any),
            }));
            parts.push(next);
            descends = self.eat("//");
            if !descends && !self.eat("/") {
                return Ok(Expr::Path(parts));
            }
        }
    }

    fn step(&mut self) -> Result<Expr> {
        let Some((axis, test)) = self.axis_and_test()? else {
            let primary = self.primary()?;
            let predicates = self.predicates()?;
            return Ok(if predicates.is_empty() { primary } else { Expr::Filter(Box::new(primary), predicates) });
        };
        self.needs.focus = true;
        Ok(Expr::Step(Step { axis, test, predicates: self.predicates()? }))
    }

    fn predicates(&mut self) -> Result<Vec<Expr>> {
        let in_pattern = std::mem::take(&mut self.in_pattern);
        let mut predicates = Vec::new();
        while self.eat("[") {
            predicates.push(self.refocused(Self::expression)?);
            self.expect("]")?;
        }
        self.in_pattern = in_pattern;
        Ok(predicates)
    }

    fn axis_and_test(&mut self) -> Result<Option<(Axis, NodeTest)>> {
        if self.eat("..") {
            return Ok(Some((Axis::Parent, NodeTest::Any)));
        }
        let axis = if self.peek(1) == "::" {
            let name = self.next();
            self.at += 1;
            Some(Axis::named(name).ok_or(format!("the axis {name} is not supported"))?)
        } else {
            self.eat("@").then_some(Axis::Attribute)
        };
        let usual = if self.peek(0) == "attribute" { Axis::Attribute } else { Axis::Child };
        if let Some(test) = self.kind_test()? {
            return Ok(Some((axis.unwrap_or(usual), test)));
        }
        let is_name = self.peek(0) == "*" || self.class() == Class::Name && self.peek(1) != "(";
        if axis.is_none() && !is_name {
            return Ok(None);
        }
        let kind = if axis == Some(Axis::Attribute) { Kind::Attribute } else { Kind::Element };
        Ok(Some((axis.unwrap_or(Axis::Child), self.name_test(kind)?)))
    }

    fn name_test(&mut self, kind: Kind) -> Result<NodeTest> {
        if self.eat("*") {
            return Ok(NodeTest::Kind(kind));
        }
        let name = self.name()?;
        if let Some(local) = name.strip_prefix("*:") {
            return Ok(NodeTest::Local(kind, local.to_owned()));
        }
        Ok(match self.scope.expand(name, "")? {
            (namespace, "*") => NodeTest::Namespace(kind, namespace),
            (namespace, local) => NodeTest::Name(
                self.program.names.insert_full(Name { kind, namespace: namespace.into(), local: local.to_owned() }).0,
            ),
        })
    }

    fn kind_test(&mut self) -> Result<Option<NodeTest>> {
        let kind = match (self.peek(0), self.peek(1)) {
            ("node", "(") => None,
            ("text", "(") => Some(Kind::Text),
            ("comment", "(") => Some(Kind::Comment),
            ("element", "(") => Some(Kind::Element),
            ("attribute", "(") => Some(Kind::Attribute),
            ("document-node", "(") => Some(Kind::Document),
            ("processing-instruction", "(") => Some(Kind::Instruction),
            _ => return Ok(None),
        };
        self.at += 2;
        let test = match kind {
            Some(kind @ (Kind::Element | Kind::Attribute | Kind::Instruction)) if self.peek(0) != ")" => {
                self.name_test(kind)?
            }
            _ => kind.map_or(NodeTest::Any, NodeTest::Kind),
        };
        self.expect(")")?;
        Ok(Some(test))
    }

    fn primary(&mut self) -> Result<Expr> {
        match self.class() {
            Class::String => {
                let text = self.next();
                let quote = &text[..1];
                Ok(Expr::Literal(Atomic::String(text[1..text.len() - 1].replace(&quote.repeat(2), quote).into())))
            }
            Class::Number => Atomic::number_literal(self.next()).map(Expr::Literal),
            Class::Name => self.call(),
            _ if self.eat(".") => Ok(self.context()),
            _ if self.eat("$") => {
                let name = self.name()?;
                let global = self.scope.globals.get(name).copied().map(Expr::Global);
                self.local(name).or(global).ok_or(format!("the variable ${name} is not declared"))
            }
            _ if self.peek(0) == "(" => Ok(join(self.arguments()?, Expr::Sequence)),
            _ => self.unexpected("an expression"),
        }
    }

    fn context(&mut self) -> Expr {
        self.needs.focus = true;
        Expr::Context
    }

    fn local(&mut self, name: &str) -> Option<Expr> {
        let index = self.scope.locals.iter().rposition(|local| local == name)?;
        self.needs.lowest_local = self.needs.lowest_local.min(index);
        Some(Expr::Local(index))
    }

    fn arguments(&mut self) -> Result<Vec<Expr>> {
        self.expect("(")?;
        let arguments = if self.peek(0) == ")" { Vec::new() } else { self.separated(&[","], Self::single)? };
        self.expect(")")?;
        Ok(arguments)
    }

    fn call(&mut self) -> Result<Expr> {
        let name = self.next();
        let mut arguments = self.arguments()?;
        let count = arguments.len();
        let unknown = || format!("the function {name} with {count} argument(s) is not supported");
        let (namespace, local) = self.scope.expand(name, FUNCTION_NAMESPACE)?;
        if namespace == SCHEMA_NAMESPACE {
            let to = Type::named(local).filter(|_| count == 1).ok_or_else(unknown)?;
            return Ok(Expr::Cast { value: Box::new(arguments.remove(0)), to, optional: true });
        }
        if namespace != FUNCTION_NAMESPACE {
            let index = self.scope.functions.get(&(namespace, local.to_owned(), count)).ok_or_else(unknown)?;
            return Ok(Expr::Call(*index, arguments));
        }
        if local == "current" && count == 0 {
            return self.local(Scope::CURRENT).ok_or("current() is supported only within a rule".into());
        }
        let function = builtin(local, count).ok_or_else(unknown)?;
        match function.implicit {
            Implicit::Context if count == 0 => arguments.push(self.context()),
            Implicit::ContextAsText if count == 0 => {
                arguments.push(Expr::Cast { value: Box::new(self.context()), to: Type::String, optional: false });
            }
            Implicit::Position => self.needs.focus = true,
            _ => {}
        }
        let argument = |index: usize| match arguments.get(index)? {
            variable @ Expr::Global(global) => self.program.globals.get(*global).or(Some(variable)),
            other => Some(other),
        };
        let literal = |index: usize| match argument(index) {
            Some(Expr::Literal(Atomic::String(text))) => Some(&**text),
            Some(_) => None,
            None => Some(""),
        };
        let written = function.flags_at.and_then(|flags| literal(1).zip(literal(flags)));
        let regex = written.map(|(pattern, flags)| patterns::compile(pattern, flags).map(Box::new)).transpose()?;
        Ok(Expr::Builtin(function, arguments, regex))
    }
}
