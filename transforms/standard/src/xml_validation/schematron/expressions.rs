//! Compiles the XPath in a rule file's attributes, and the XSLT instructions of its functions and variables.

use std::borrow::Cow;

use message_transform_api::prelude::*;

use super::source::{Content, Element, XSLT};
use crate::xml_validation::xpath::{Atomic, Expr, Parser, Program, Scope, SequenceType, name_length};

/// Each variable and each branch nests what follows it, so this bounds the stack.
const MAX_INSTRUCTIONS: usize = 200;

#[derive(Default)]
pub(super) struct Expressions<'a> {
    pub program: Program,
    pub scope: Scope,
    /// The parameters of the abstract pattern that is being compiled.
    pub parameters: Vec<(&'a str, &'a str)>,
    instructions: usize,
}

fn text_node(text: &str) -> Expr {
    Expr::Text(Box::new(Expr::Literal(Atomic::String(text.to_owned().into()))), None)
}

impl Expressions<'_> {
    /// Puts the value of each parameter in place of `$name`, as text.
    pub fn substitute<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.parameters.is_empty() {
            return text.into();
        }
        let mut pieces = text.split('$');
        let mut result = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_at(name_length(piece));
            match self.parameters.iter().find(|(parameter, _)| *parameter == name) {
                Some((_, value)) => result.extend([value, rest]),
                None => result.extend(["$", piece]),
            }
        }
        result.into()
    }

    fn parse<T>(
        &mut self,
        element: &Element,
        attribute: &str,
        read: fn(&mut Parser) -> Result<T, String>,
    ) -> TransformResult<T> {
        let source = self.substitute(element.required(attribute)?);
        Parser::parse(&source, &mut self.program, &mut self.scope, read).or_else(|reason| {
            let owner = element.attribute("id").unwrap_or(&element.name);
            element.refuse(format!("`{attribute}` of {owner}: {reason}"))
        })
    }

    pub fn expression(&mut self, element: &Element, attribute: &str) -> TransformResult<Expr> {
        self.parse(element, attribute, |parser| parser.expression())
    }

    pub fn pattern(&mut self, element: &Element, attribute: &str) -> TransformResult<Expr> {
        self.parse(element, attribute, |parser| parser.pattern())
    }

    /// The name of the node that `<name>` means.
    pub fn name(&mut self, element: &Element) -> TransformResult<Expr> {
        let source = format!("name({})", self.substitute(element.attribute("path").unwrap_or(".")));
        Parser::parse(&source, &mut self.program, &mut self.scope, |parser| parser.expression())
            .or_else(|reason| element.refuse(reason))
    }

    /// Applies the element's `as`.
    fn converted(&mut self, element: &Element, value: Expr) -> TransformResult<Expr> {
        if element.attribute("as").is_none() {
            return Ok(value);
        }
        let wanted: SequenceType = self.parse(element, "as", |parser| parser.sequence_type())?;
        Ok(Expr::Convert(Box::new(value), wanted))
    }

    /// The value of a `let` or an `xsl:variable`.
    pub fn variable(&mut self, element: &Element) -> TransformResult<Expr> {
        self.instructions = 0;
        self.value(element)
    }

    fn value(&mut self, element: &Element) -> TransformResult<Expr> {
        let attribute = if element.namespace == XSLT { "select" } else { "value" };
        let value = match (element.attribute(attribute), element.attribute("as")) {
            (Some(_), _) => self.expression(element, attribute)?,
            (None, Some(_)) => self.body(&element.content)?,
            (None, None) if element.content.is_empty() => Expr::Literal(Atomic::String("".into())),
            (None, None) => Expr::Text(Box::new(self.body(&element.content)?), None),
        };
        self.converted(element, value)
    }

    pub fn function(&mut self, function: &Element) -> TransformResult<Expr> {
        self.instructions = 0;
        let parameters: Vec<_> = parameters(function).collect();
        // The arguments come first, with no names. Each parameter is its argument, converted.
        self.scope.locals = vec![String::new(); parameters.len()];
        for parameter in &parameters {
            self.count(parameter)?;
            self.scope.locals.push(parameter.required("name")?.to_owned());
        }
        let is_parameter = |content: &Content| matches!(content, Content::Element(child) if child.is(XSLT, "param"));
        let start = function.content.iter().rposition(is_parameter).map_or(0, |last| last + 1);
        if let Some(early) = function.children().take(parameters.len()).find(|child| !child.is(XSLT, "param")) {
            return early.refuse("the parameters of a function come first");
        }
        let mut body = self.body(&function.content[start..])?;
        for (index, parameter) in parameters.iter().enumerate().rev() {
            body = Expr::Let(Box::new([self.converted(parameter, Expr::Local(index))?, body]));
        }
        self.scope.locals.clear();
        self.converted(function, body)
    }

    fn count(&mut self, instruction: &Element) -> TransformResult {
        self.instructions += 1;
        if self.instructions > MAX_INSTRUCTIONS {
            return instruction.refuse(format!("there are more than {MAX_INSTRUCTIONS} instructions in one function"));
        }
        Ok(())
    }

    fn body(&mut self, content: &[Content]) -> TransformResult<Expr> {
        let mut parts = Vec::new();
        for (at, next) in content.iter().enumerate() {
            match next {
                Content::Text(text) if text.trim_ascii().is_empty() => {}
                Content::Text(text) => parts.push(text_node(text)),
                Content::Element(variable) if variable.is(XSLT, "variable") => {
                    self.count(variable)?;
                    let value = self.value(variable)?;
                    self.scope.locals.push(variable.required("name")?.to_owned());
                    parts.push(Expr::Let(Box::new([value, self.body(&content[at + 1..])?])));
                    self.scope.locals.pop();
                    break;
                }
                Content::Element(instruction) => parts.push(self.instruction(instruction)?),
            }
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Expr::Sequence(parts) })
    }

    fn instruction(&mut self, element: &Element) -> TransformResult<Expr> {
        self.count(element)?;
        let nothing = || Expr::Sequence(Vec::new());
        match (&*element.namespace, &*element.name, &element.content[..]) {
            (XSLT, "sequence", _) => self.expression(element, "select"),
            (XSLT, "value-of", _) => {
                let separator = element.attribute("separator").unwrap_or(" ").to_owned();
                Ok(Expr::Text(Box::new(self.expression(element, "select")?), Some(separator)))
            }
            (XSLT, "text", [Content::Text(text)]) => Ok(text_node(text)),
            (XSLT, "if", _) => self.branch(element, nothing()),
            (XSLT, "choose", _) => {
                let mut branches: Vec<_> = element.children().collect();
                let otherwise = branches.pop_if(|last| last.is(XSLT, "otherwise"));
                let last = otherwise.map_or(Ok(nothing()), |otherwise| self.body(&otherwise.content))?;
                branches.into_iter().rev().try_fold(last, |rest, when| {
                    self.count(when)?;
                    if when.is(XSLT, "when") { self.branch(when, rest) } else { when.unsupported() }
                })
            }
            _ => element.unsupported(),
        }
    }

    fn branch(&mut self, element: &Element, otherwise: Expr) -> TransformResult<Expr> {
        Ok(Expr::If(Box::new([self.expression(element, "test")?, self.body(&element.content)?, otherwise])))
    }
}

pub(super) fn parameters(function: &Element) -> impl Iterator<Item = &Element> {
    function.children().filter(|child| child.is(XSLT, "param"))
}
