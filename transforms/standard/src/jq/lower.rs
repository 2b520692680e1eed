//! Turns a parsed and rewritten program into the interpreter's tree.

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Def, Pattern};
use jaq_core::ops::{Cmp, Math};
use jaq_core::path::{Opt, Part};

use super::builtins::{self, Body, Function};
use super::interpreter::node::{Call, Expression, Fold, Node, OnError, Path, Source, Step};
use super::syntax::{Term, plain_text};
use super::value::{Outcome, Value};

/// A name that is not in scope.
pub(super) struct Undefined<'s> {
    pub name: &'s str,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Variable,
    Label,
    /// With its number of arguments.
    Filter(usize),
}

struct Name<'s> {
    name: &'s str,
    kind: Kind,
    /// How many bindings lie outside it.
    depth: usize,
    /// Its position and its parameters, if it is a definition and so no binding.
    function: Option<(usize, Vec<&'s str>)>,
}

pub(super) struct Lowering<'s> {
    natives: Vec<Function>,
    /// See `Rewriter::places`.
    places: Vec<String>,
    /// What is in scope, the innermost last.
    names: Vec<Name<'s>>,
    /// How many of those are bindings.
    depth: usize,
    pub functions: Vec<Node>,
}

type Lowered<'s, T = Node> = Result<T, Undefined<'s>>;

fn pipe(first: Node, then: Node) -> Node {
    match (first, then) {
        (Node::Identity, only) | (only, Node::Identity) => only,
        (Node::Steps(mut steps), Node::Steps(more)) => {
            steps.extend(more);
            Node::Steps(steps)
        }
        (first, then) => Node::Pipe(Box::new([first, then])),
    }
}

fn of_input(function: builtins::Plain) -> Node {
    Expression::Plain(function, Vec::new()).into()
}

fn text(text: &str) -> Node {
    Expression::Text(text.into()).into()
}

fn binary(left: Node, right: Node, operator: fn(Value, Value) -> Outcome) -> Node {
    Expression::Binary(Box::new([left, right]), operator).into()
}

fn arithmetic(math: Math) -> fn(Value, Value) -> Outcome {
    match math {
        Math::Add => |left, right| left + right,
        Math::Sub => |left, right| left - right,
        Math::Mul => |left, right| left * right,
        Math::Div => |left, right| left / right,
        Math::Rem => |left, right| left % right,
    }
}

fn comparison(comparison: Cmp) -> fn(Value, Value) -> Outcome {
    match comparison {
        Cmp::Lt => |left, right| Ok((left < right).into()),
        Cmp::Le => |left, right| Ok((left <= right).into()),
        Cmp::Gt => |left, right| Ok((left > right).into()),
        Cmp::Ge => |left, right| Ok((left >= right).into()),
        Cmp::Eq => |left, right| Ok((left == right).into()),
        Cmp::Ne => |left, right| Ok((left != right).into()),
    }
}

fn number(literal: &str) -> Node {
    match Value::from_literal(literal) {
        Ok(Value::Number(number)) => Expression::Number(number).into(),
        // It is an error only if it is reached.
        _ => pipe(text(literal), of_input(|literal, _| Value::from_literal(literal.text()?))),
    }
}

fn along(start: Node, path: Path) -> Node {
    if path.indexes.is_empty() { pipe(start, Node::Steps(path.steps)) } else { Node::Path(Box::new(start), path) }
}

impl<'s> Lowering<'s> {
    /// The interpreter binds `variable` before it starts.
    pub fn new(places: Vec<String>, variable: &'s str) -> Self {
        let mut this =
            Self { natives: builtins::natives(), places, names: Vec::new(), depth: 0, functions: Vec::new() };
        this.bind(variable, Kind::Variable);
        this
    }

    fn bind(&mut self, name: &'s str, kind: Kind) {
        self.names.push(Name { name, kind, depth: self.depth, function: None });
        self.depth += 1;
    }

    /// What `work` binds or defines is out of scope afterwards.
    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (count, depth) = (self.names.len(), self.depth);
        let result = work(self);
        self.names.truncate(count);
        self.depth = depth;
        result
    }

    fn find(&self, name: &'s str, kind: Kind) -> Lowered<'s, &Name<'s>> {
        self.names.iter().rfind(|known| known.kind == kind && known.name == name).ok_or(Undefined { name, kind })
    }

    /// How many bindings lie within one.
    fn within(&self, depth: usize) -> usize {
        self.depth - depth - 1
    }

    fn variable_at(&self, depth: usize) -> Node {
        Expression::Variable(self.within(depth)).into()
    }

    fn all<const N: usize>(&mut self, terms: [&Term<'s>; N]) -> Lowered<'s, Box<[Node; N]>> {
        let mut nodes = Box::new([(); N].map(|()| Node::Identity));
        nodes.iter_mut().zip(terms).try_for_each(|(node, term)| self.lower(term).map(|lowered| *node = lowered))?;
        Ok(nodes)
    }

    fn lower_or(&mut self, term: Option<&Term<'s>>, default: Node) -> Lowered<'s> {
        term.map_or(Ok(default), |term| self.lower(term))
    }

    pub fn lower(&mut self, term: &Term<'s>) -> Lowered<'s> {
        Ok(match term {
            Term::Id => Node::Identity,
            Term::Recurse => Node::Recurse,
            Term::Num(literal) => number(literal),
            Term::Str(format, parts) => self.string(*format, parts)?,
            Term::Arr(results) => Expression::Collect(Box::new(self.lower_or(results.as_deref(), Node::Empty)?)).into(),
            Term::Obj(members) => self.object(members)?,
            Term::Neg(operand) => pipe(self.lower(operand)?, of_input(|value, _| -value)),
            Term::BinOp(left, operator, right) => self.operation(left, operator, right)?,
            Term::Label(name, body) => self.nested(|this| {
                this.bind(name, Kind::Label);
                this.lower(body).map(Box::new).map(Node::Label)
            })?,
            Term::Break(name) => Node::Break(self.within(self.find(name, Kind::Label)?.depth)),
            Term::Var(name) => self.variable_at(self.find(name, Kind::Variable)?.depth),
            Term::Fold(name, values, pattern, arguments) => self.fold(name, values, pattern, arguments)?,
            Term::TryCatch(body, handler) => {
                Node::Try(Box::new([self.lower(body)?, self.lower_or(handler.as_deref(), Node::Empty)?]))
            }
            Term::IfThenElse(branches, otherwise) => {
                let branches = branches.iter().map(|(condition, branch)| self.all([condition, branch]));
                let branches = branches.collect::<Lowered<Vec<_>>>()?;
                branches.into_iter().rfold(self.lower_or(otherwise.as_deref(), Node::Identity)?, |otherwise, pair| {
                    let [condition, branch] = *pair;
                    Node::If(Box::new([condition, branch, otherwise]))
                })
            }
            Term::Def(definitions, body) => self.nested(|this| {
                definitions.iter().try_for_each(|definition| this.define(definition))?;
                this.lower(body)
            })?,
            Term::Call("!at", arguments) if let [body, Term::Num(place)] = &arguments[..] => {
                let place = place.parse().map_or("", |at: usize| &self.places[at]).into();
                Node::Named(Box::new(self.lower(body)?), place)
            }
            Term::Call(name, arguments) => self.call(name, arguments)?,
            Term::Path(start, path) => along(self.lower(start)?, self.path(&path.0)?),
        })
    }

    fn string(&mut self, format: Option<&'s str>, parts: &[StrPart<&'s str, Term<'s>>]) -> Lowered<'s> {
        let mut format =
            || format.map_or(Ok(of_input(|value, _| Ok(value.into_string()))), |name| self.call(name, &[]));
        let formats = parts.iter().map(|_| format()).collect::<Lowered<Vec<_>>>()?;
        let mut whole = None;
        for (part, format) in parts.iter().zip(formats) {
            let part = match part {
                StrPart::Str(plain) => text(plain),
                StrPart::Char(escaped) => text(escaped.encode_utf8(&mut [0; 4])),
                StrPart::Term(inner) => pipe(self.lower(inner)?, format),
            };
            whole = Some(match whole {
                Some(before) => binary(before, part, arithmetic(Math::Add)),
                None => part,
            });
        }
        Ok(whole.unwrap_or_else(|| text("")))
    }

    fn object(&mut self, members: &[(Term<'s>, Option<Term<'s>>)]) -> Lowered<'s> {
        let mut parts = Vec::new();
        for member in members {
            parts.extend(match member {
                (key, Some(value)) => *self.all([key, value])?,
                (variable @ Term::Var(name), None) => [text(&name[1..]), self.lower(variable)?],
                (key, None) => {
                    [self.lower(key)?, along(Node::Identity, self.path(&[(Part::Index(key.clone()), Opt::Essential)])?)]
                }
            });
        }
        Ok(Expression::Object(parts).into())
    }

    fn path(&mut self, parts: &[(Part<Term<'s>>, Opt)]) -> Lowered<'s, Path> {
        let mut path = Path { steps: Vec::new(), indexes: Vec::new() };
        for (part, opt) in parts {
            let step = match part {
                Part::Index(key) if let Some(key) = plain_text(key) => Step::Field(key.into()),
                Part::Index(index) => self.lower(index).map(|index| path.indexes.push(index)).map(|()| Step::Index)?,
                Part::Range(None, None) => Step::Each,
                Part::Range(start, end) => {
                    for bound in [start, end] {
                        path.indexes.push(self.lower_or(bound.as_ref(), of_input(|_, _| Ok(Value::Null)))?);
                    }
                    Step::Slice
                }
            };
            path.steps.push((step, if matches!(opt, Opt::Optional) { OnError::GiveNothing } else { OnError::Fail }));
        }
        Ok(path)
    }

    fn operation(&mut self, left: &Term<'s>, operator: &BinaryOp<&'s str>, right: &Term<'s>) -> Lowered<'s> {
        let combine: &dyn Fn(Node, Node) -> Node = match operator {
            BinaryOp::Pipe(Some(pattern)) => {
                return self.nested(|this| Ok(Node::Bind(Box::new((this.source(left, pattern)?, this.lower(right)?)))));
            }
            BinaryOp::Update => return self.update(left, |this| this.lower(right)),
            BinaryOp::Assign => return self.assignment(left, right, |given| given),
            BinaryOp::UpdateMath(math) => {
                return self.assignment(left, right, |given| binary(Node::Identity, given, arithmetic(*math)));
            }
            BinaryOp::UpdateAlt => {
                return self.assignment(left, right, |given| Node::Alternative(Box::new([Node::Identity, given])));
            }
            BinaryOp::Pipe(None) => &pipe,
            BinaryOp::Comma => &|left, right| match left {
                Node::Comma(mut earlier, last) => {
                    earlier.push(*last);
                    Node::Comma(earlier, Box::new(right))
                }
                left => Node::Comma(vec![left], Box::new(right)),
            },
            BinaryOp::Alt => &|left, right| Node::Alternative(Box::new([left, right])),
            BinaryOp::Math(math) => &|left, right| binary(left, right, arithmetic(*math)),
            BinaryOp::Cmp(wanted) => &|left, right| binary(left, right, comparison(*wanted)),
            BinaryOp::And | BinaryOp::Or => &|left, right| {
                let right = pipe(right, of_input(|value, _| Ok(value.is_true().into())));
                Node::If(Box::new(match operator {
                    BinaryOp::And => [left, right, of_input(|_, _| Ok(false.into()))],
                    _ => [left, of_input(|_, _| Ok(true.into())), right],
                }))
            },
        };
        Ok(combine(self.lower(left)?, self.lower(right)?))
    }

    fn update(&mut self, target: &Term<'s>, change: impl FnOnce(&mut Self) -> Lowered<'s>) -> Lowered<'s> {
        let Term::Path(_, path) = target else { unreachable!("the rewriter leaves only paths from `.`") };
        Ok(Expression::Update(self.path(&path.0)?, Box::new(change(self)?)).into())
    }

    /// `given as $x | target |= change($x)`.
    fn assignment(&mut self, target: &Term<'s>, given: &Term<'s>, change: impl FnOnce(Node) -> Node) -> Lowered<'s> {
        self.nested(|this| {
            let source = this.source(given, &Pattern::Var(""))?;
            let update = this.update(target, |_| Ok(change(Expression::Variable(0).into())))?;
            Ok(Node::Bind(Box::new((source, update))))
        })
    }

    /// Leaves the pattern's variables in scope.
    fn source(&mut self, values: &Term<'s>, pattern: &Pattern<&'s str>) -> Lowered<'s, Source> {
        let mut source = Source { values: self.lower(values)?, parts: Vec::new() };
        let mut variables = Vec::new();
        self.take_apart(pattern, &mut source.parts, &mut variables)?;
        // Only now, since the pattern's own keys cannot see them.
        variables.into_iter().for_each(|(at, name)| self.names[at].name = name);
        Ok(source)
    }

    fn take_apart(
        &mut self,
        pattern: &Pattern<&'s str>,
        parts: &mut Vec<Node>,
        variables: &mut Vec<(usize, &'s str)>,
    ) -> Lowered<'s, ()> {
        let whole = self.depth;
        self.bind("", Kind::Variable);
        let mut add = |this: &mut Self, index: Node, inner| {
            let path = Path { steps: vec![(Step::Index, OnError::Fail)], indexes: vec![index] };
            parts.push(pipe(this.variable_at(whole), along(Node::Identity, path)));
            this.take_apart(inner, parts, variables)
        };
        match pattern {
            Pattern::Var(name) => variables.push((self.names.len() - 1, name)),
            Pattern::Arr(elements) => {
                (0..).zip(elements).try_for_each(|(at, inner): (u64, _)| add(self, number(&at.to_string()), inner))?;
            }
            Pattern::Obj(members) => {
                members.iter().try_for_each(|(key, inner)| self.lower(key).and_then(|key| add(self, key, inner)))?;
            }
        }
        Ok(())
    }

    fn fold(
        &mut self,
        name: &'s str,
        values: &Term<'s>,
        pattern: &Pattern<&'s str>,
        arguments: &[Term<'s>],
    ) -> Lowered<'s> {
        let (("reduce" | "foreach", [initial, update]) | ("foreach", [initial, update, _])) = (name, arguments) else {
            return Err(Undefined { name, kind: Kind::Filter(arguments.len()) });
        };
        let initial = self.lower(initial)?;
        self.nested(|this| {
            let (source, update) = (this.source(values, pattern)?, this.lower(update)?);
            let extract = (name == "foreach").then(|| this.lower_or(arguments.get(2), Node::Identity)).transpose()?;
            Ok(Node::Fold(Box::new(Fold { source, initial, update, extract })))
        })
    }

    /// Leaves the function in scope.
    pub fn define(&mut self, Def { name, args, body }: &Def<&'s str>) -> Lowered<'s, ()> {
        let position = self.functions.len();
        self.functions.push(Node::Identity);
        let function = Some((position, args.clone()));
        self.names.push(Name { name, kind: Kind::Filter(args.len()), depth: self.depth, function });
        self.functions[position] = self.nested(|this| {
            let (values, filters): (Vec<&str>, _) = args.iter().partition(|name| name.starts_with('$'));
            filters.into_iter().for_each(|name| this.bind(name, Kind::Filter(0)));
            values.into_iter().for_each(|name| this.bind(name, Kind::Variable));
            this.lower(body)
        })?;
        Ok(())
    }

    fn call(&mut self, name: &'s str, arguments: &[Term<'s>]) -> Lowered<'s> {
        let arguments = arguments.iter().map(|argument| self.lower(argument)).collect::<Lowered<Vec<_>>>()?;
        match self.find(name, Kind::Filter(arguments.len())) {
            Ok(Name { depth, function: None, .. }) => Ok(Node::Parameter(self.within(*depth))),
            Ok(Name { depth, function: Some((function, parameters)), .. }) => {
                let mut call =
                    Call { function: *function, hidden: self.depth - depth, filters: vec![], values: vec![] };
                for (argument, parameter) in arguments.into_iter().zip(parameters) {
                    if parameter.starts_with('$') { &mut call.values } else { &mut call.filters }.push(argument);
                }
                Ok(Node::Call(Box::new(call)))
            }
            Err(undefined) => {
                let is_it = |native: &&Function| native.name == name && native.arity == arguments.len();
                Ok(match self.natives.iter().find(is_it).ok_or(undefined)?.body {
                    Body::Plain(function) => Expression::Plain(function, arguments).into(),
                    Body::Generator(function) => Expression::Generator(function, arguments).into(),
                    Body::Syntax(make) => make(arguments),
                })
            }
        }
    }
}
