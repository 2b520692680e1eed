//! Turns the elements of a rule file into patterns, rules and assertions.

use std::collections::HashMap;

use message_transform_api::prelude::*;

use super::expressions::{Expressions, parameters};
use super::source::{Content, Element, SCHEMATRON, XSLT};
use super::{Assertion, Rule, Schematron, Statement};
use crate::xml_validation::document::XML_NAMESPACE;
use crate::xml_validation::violations::ERROR;
use crate::xml_validation::xpath::{Atomic, Expr, FUNCTION_NAMESPACE, SCHEMA_NAMESPACE, Scope};

/// XPath 3 only adds to XPath 2, and what it adds is refused where it is used.
const BINDINGS: [&str; 5] = ["xslt2", "xpath2", "xslt3", "xpath3", "xpath31"];
/// Ends abstract rules that extend each other in a circle.
const MAX_EXTENDS: usize = 100;

/// A pattern that runs, and the element that has its rules: itself, or an abstract pattern.
struct Instance<'a> {
    pattern: &'a Element,
    body: &'a Element,
}

struct Compiler<'a> {
    schema: &'a Element,
    expressions: Expressions<'a>,
    extends_left: usize,
}

fn is_abstract(element: &Element) -> bool {
    matches!(element.attribute("abstract").map(str::trim), Some("true" | "1"))
}

fn is_variable(element: &&Element) -> bool {
    element.is(SCHEMATRON, "let") || element.is(XSLT, "variable")
}

fn with_id<'a>(mut elements: impl Iterator<Item = &'a Element>, id: &str) -> Option<&'a Element> {
    elements.find(|element| element.attribute("id").map(str::trim) == Some(id.trim()))
}

/// `declarations` are the XML namespace declarations of the files.
pub(super) fn compile(schema: &Element, declarations: Vec<(String, String)>) -> TransformResult<Schematron> {
    if !schema.attribute("queryBinding").is_some_and(|binding| BINDINGS.contains(&&*binding.to_ascii_lowercase())) {
        return schema
            .refuse("only XPath 2.0 is supported, and XPath 1.0 compares differently; set queryBinding=\"xslt2\"");
    }
    schema.allow_only(&[
        "ns",
        "let",
        "phase",
        "pattern",
        "diagnostics",
        "properties",
        "xsl:function",
        "xsl:variable",
    ])?;
    let mut compiler = Compiler { schema, expressions: Expressions::default(), extends_left: 0 };
    compiler.declare_namespaces(declarations)?;
    let patterns = compiler.patterns()?;
    if patterns.iter().flatten().all(|rule| rule.assertions().next().is_none()) {
        return schema.refuse("there is no assertion to check");
    }
    let mut roots = Vec::new();
    patterns.iter().flatten().for_each(|rule| rule.context.add_root_tests(false, &mut roots));
    Ok(Schematron { program: compiler.expressions.program, patterns, roots })
}

impl<'a> Compiler<'a> {
    fn declare_namespaces(&mut self, declarations: Vec<(String, String)>) -> TransformResult {
        let namespaces = &mut self.expressions.scope.namespaces;
        for (prefix, uri) in declarations {
            namespaces.entry(prefix).or_insert_with(|| Some(uri.clone())).take_if(|known| *known != uri);
        }
        for (prefix, uri) in [("xs", SCHEMA_NAMESPACE), ("fn", FUNCTION_NAMESPACE), ("xml", XML_NAMESPACE)] {
            namespaces.entry(prefix.to_owned()).or_insert_with(|| Some(uri.to_owned()));
        }
        for namespace in self.schema.all("ns") {
            namespaces.insert(namespace.required("prefix")?.to_owned(), Some(namespace.required("uri")?.to_owned()));
        }
        Ok(())
    }

    fn phase(&self) -> TransformResult<Option<&'a Element>> {
        let Some(id) = self.schema.attribute("defaultPhase").filter(|id| *id != "#ALL") else { return Ok(None) };
        let Some(phase) = with_id(self.schema.all("phase"), id) else {
            return self.schema.refuse(format!("there is no phase {id}"));
        };
        phase.allow_only(&["let", "active"])?;
        for active in phase.all("active") {
            let id = active.required("pattern")?;
            if with_id(self.schema.all("pattern"), id).is_none() {
                return active.refuse(format!("there is no pattern {id}"));
            }
        }
        Ok(Some(phase))
    }

    fn instances(&self, phase: Option<&Element>) -> TransformResult<Vec<Instance<'a>>> {
        let is_active = |pattern: &&Element| {
            let is_listed =
                |active: &Element| active.attribute("pattern").map(str::trim) == pattern.attribute("id").map(str::trim);
            !is_abstract(pattern) && phase.is_none_or(|phase| phase.all("active").any(is_listed))
        };
        let instance = |pattern: &'a Element| {
            let mut body = pattern;
            if let Some(id) = pattern.attribute("is-a") {
                pattern.allow_only(&["param"])?;
                let found = with_id(self.schema.all("pattern").filter(|other| is_abstract(other)), id);
                body = found.map_or_else(|| pattern.refuse(format!("there is no abstract pattern {id}")), Ok)?;
            }
            body.allow_only(&["let", "rule", "xsl:variable"])?;
            pattern.forbid("documents").and(body.forbid("documents"))?;
            Ok(Instance { pattern, body })
        };
        self.schema.all("pattern").filter(is_active).map(instance).collect()
    }

    fn patterns(&mut self) -> TransformResult<Vec<Vec<Rule>>> {
        let phase = self.phase()?;
        let instances = self.instances(phase)?;
        let top: Vec<_> =
            self.schema.children().chain(phase.into_iter().flat_map(Element::children)).filter(is_variable).collect();
        let mut count = 0;
        let mut number = |variables: &mut dyn Iterator<Item = &'a Element>| {
            let mut numbers = HashMap::new();
            for variable in variables {
                let name = variable.required("name")?;
                if numbers.insert(name.to_owned(), count).is_some() {
                    return variable.refuse(format!("the variable ${name} is declared twice"));
                }
                count += 1;
            }
            Ok(numbers)
        };
        let mut shared = number(&mut top.iter().copied())?;
        let own = instances.iter().map(|instance| number(&mut instance.body.children().filter(is_variable)));
        let own = own.collect::<TransformResult<Vec<_>>>()?;
        // The reference implementation makes a pattern's variables global, and rule files rely on that.
        for (name, index) in own.iter().flatten() {
            if own.iter().filter(|other| other.contains_key(name)).count() == 1 {
                shared.entry(name.clone()).or_insert(*index);
            }
        }
        self.expressions.scope.globals = shared.clone();
        self.functions()?;
        self.globals(top.into_iter())?;
        let mut patterns = Vec::new();
        for (Instance { pattern, body }, own) in instances.into_iter().zip(own) {
            self.expressions.scope.globals = shared.clone().into_iter().chain(own).collect();
            let parameter =
                |parameter: &'a Element| Ok((parameter.required("name")?.trim(), parameter.required("value")?));
            self.expressions.parameters = pattern.all("param").map(parameter).collect::<TransformResult<_>>()?;
            self.globals(body.children().filter(is_variable))?;
            let rules = body.all("rule").filter(|rule| !is_abstract(rule));
            patterns.push(rules.map(|rule| self.rule(rule, body)).collect::<TransformResult<_>>()?);
        }
        Ok(patterns)
    }

    fn globals(&mut self, variables: impl Iterator<Item = &'a Element>) -> TransformResult {
        for variable in variables {
            let value = self.expressions.variable(variable)?;
            self.expressions.program.globals.push(value);
        }
        Ok(())
    }

    fn functions(&mut self) -> TransformResult {
        let functions = || self.schema.children().filter(|child| child.is(XSLT, "function"));
        let scope = &mut self.expressions.scope;
        for (index, function) in functions().enumerate() {
            let name = function.required("name")?;
            let (namespace, local) = scope.expand(name, "").or_else(|reason| function.refuse(reason))?;
            if scope.functions.insert((namespace, local.to_owned(), parameters(function).count()), index).is_some() {
                return function.refuse(format!("the function {name} is declared twice"));
            }
        }
        for function in functions() {
            let body = self.expressions.function(function)?;
            self.expressions.program.functions.push(body);
        }
        Ok(())
    }

    fn rule(&mut self, element: &'a Element, pattern: &'a Element) -> TransformResult<Rule> {
        let context = self.expressions.pattern(element, "context")?;
        let mut rule = Rule { context, statements: Vec::new() };
        self.expressions.scope.locals = vec![Scope::CURRENT.to_owned()];
        self.extends_left = MAX_EXTENDS;
        self.add_content(&mut rule, element, pattern, flag(element))?;
        self.expressions.scope.locals.clear();
        Ok(rule)
    }

    fn add_content(
        &mut self,
        rule: &mut Rule,
        element: &'a Element,
        pattern: &'a Element,
        flag: Option<&str>,
    ) -> TransformResult {
        element.allow_only(&["let", "assert", "report", "extends", "xsl:variable"])?;
        element.forbid("visit-each")?;
        for child in element.children().filter(|child| child.namespace == SCHEMATRON || is_variable(child)) {
            match &*child.name {
                "let" | "variable" => {
                    rule.statements.push(Statement::Variable(self.expressions.variable(child)?));
                    self.expressions.scope.locals.push(child.required("name")?.to_owned());
                }
                "assert" | "report" => rule.statements.push(Statement::Assertion(self.assertion(child, flag)?)),
                "extends" => {
                    let id = child.required("rule")?;
                    let rules = std::iter::once(pattern)
                        .chain(self.schema.all("pattern"))
                        .flat_map(|pattern| pattern.all("rule"));
                    let Some(base) = with_id(rules.filter(|rule| is_abstract(rule)), id) else {
                        return child.refuse(format!("there is no abstract rule {id}"));
                    };
                    if self.extends_left == 0 {
                        return child.refuse("rules extend each other in a circle");
                    }
                    self.extends_left -= 1;
                    self.add_content(rule, base, pattern, flag)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn assertion(&mut self, element: &Element, rule_flag: Option<&str>) -> TransformResult<Assertion> {
        let mut text = Vec::new();
        self.add_text(&mut text, element)?;
        Ok(Assertion {
            id: self.expressions.substitute(element.attribute("id").unwrap_or("INVALID")).trim().to_owned(),
            flag: self.expressions.substitute(flag(element).or(rule_flag).unwrap_or(ERROR)).trim().to_owned(),
            test: self.expressions.expression(element, "test")?,
            fails_if: element.name == "report",
            text,
        })
    }

    fn add_text(&mut self, parts: &mut Vec<Expr>, element: &Element) -> TransformResult {
        for content in &element.content {
            match content {
                Content::Text(text) => parts.push(Expr::Literal(Atomic::String(text.clone().into()))),
                Content::Element(child) => match (&*child.namespace, &*child.name) {
                    (SCHEMATRON | XSLT, "value-of") => parts.push(self.expressions.expression(child, "select")?),
                    (SCHEMATRON, "name") => parts.push(self.expressions.name(child)?),
                    (SCHEMATRON, "emph" | "dir" | "span") => self.add_text(parts, child)?,
                    (SCHEMATRON | XSLT, _) => return child.unsupported(),
                    _ => self.add_text(parts, child)?,
                },
            }
        }
        Ok(())
    }
}

fn flag(element: &Element) -> Option<&str> {
    ["flag", "severity", "role"].into_iter().find_map(|name| element.attribute(name))
}
