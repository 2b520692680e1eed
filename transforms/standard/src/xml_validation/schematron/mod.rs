//! ISO Schematron.

mod compile;
mod expressions;
mod source;

use jiff::civil::DateTime;
use message_transform_api::prelude::*;
use source::{Reader, SCHEMATRON};

use super::document::{Document, Name, NodeId};
use super::files::Files;
use super::violations::{ERROR, Violations, WARNING};
use super::xpath::{Evaluator, Expr, NodeTest, Program, normalize_space};
use crate::errors::fail;

/// One schema, with all that it includes.
pub(super) struct Schematron {
    program: Program,
    patterns: Vec<Vec<Rule>>,
    /// What the contexts that start with `/` ask of the root element.
    roots: Vec<NodeTest>,
}

struct Rule {
    context: Expr,
    statements: Vec<Statement>,
}

enum Statement {
    Variable(Expr),
    Assertion(Assertion),
}

struct Assertion {
    id: String,
    flag: String,
    test: Expr,
    /// True for a `report`.
    fails_if: bool,
    text: Vec<Expr>,
}

impl Assertion {
    /// A part that cannot be evaluated does not hide the violation.
    fn text<'a>(&'a self, evaluator: &mut Evaluator<'a>, node: NodeId) -> String {
        let parts =
            self.text.iter().map(|part| evaluator.text_at(part, node).unwrap_or_else(|reason| format!("({reason})")));
        normalize_space(parts.collect::<String>().into()).into_owned()
    }
}

impl Schematron {
    /// Each schema among the files. In a folder, the others are parts for those to include.
    pub fn load(files: &Files) -> TransformResult<Vec<Self>> {
        let mut schemas = Vec::new();
        for name in files.named("sch")? {
            let mut reader = Reader::new(files);
            let root = reader.read(&name, None, 0)?;
            if root.is(SCHEMATRON, "schema") {
                schemas.push(compile::compile(&root, reader.declarations)?);
            } else if root.name == "stylesheet" {
                return root.refuse("this is XSLT; give the Schematron file (.sch) that it was made from");
            } else if root.namespace != SCHEMATRON {
                return root.refuse(format!("<{}> is not in the namespace {SCHEMATRON}", root.name));
            }
        }
        if schemas.is_empty() {
            fail(format!("{} has only parts, and no <schema>", files.resource()))
        } else {
            Ok(schemas)
        }
    }

    /// The names that its expressions look for.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.program.names.iter()
    }

    /// Whether its contexts name this root element. None if they name no root.
    pub fn names_root(&self, root: &Name) -> Option<bool> {
        let passes = |test: &NodeTest| match test {
            NodeTest::Name(index) => self.program.names[*index] == *root,
            NodeTest::Namespace(_, namespace) => **namespace == *root.namespace,
            NodeTest::Local(_, local) => *local == root.local,
            NodeTest::Any | NodeTest::Kind(_) => false,
        };
        (!self.roots.is_empty()).then(|| self.roots.iter().any(passes))
    }

    /// Returns whether any rule applied.
    pub fn check(&self, document: &Document, now: DateTime, violations: &mut Violations) -> bool {
        let mut evaluator = Evaluator::new(&self.program, document, now);
        let mut has_applied = false;
        // Within a pattern, only the first rule that matches a node applies to it.
        let mut taken_by = vec![usize::MAX; document.len()];
        for (pattern, rules) in self.patterns.iter().enumerate() {
            for rule in rules {
                for node in rule.nodes(&mut evaluator, document, violations) {
                    if std::mem::replace(&mut taken_by[node as usize], pattern) != pattern && !evaluator.is_exhausted()
                    {
                        has_applied = true;
                        rule.check(&mut evaluator, document, node, violations);
                    }
                }
                if evaluator.is_exhausted() {
                    violations.add("NOT_EVALUATED", ERROR, "the remaining rules were not checked", None);
                    return true;
                }
            }
        }
        has_applied
    }
}

impl Rule {
    fn assertions(&self) -> impl Iterator<Item = &Assertion> {
        self.statements.iter().filter_map(|statement| match statement {
            Statement::Assertion(assertion) => Some(assertion),
            Statement::Variable(_) => None,
        })
    }

    /// Peppol's rules compare a code with numbers in a context, and rely on `ZZZ` not matching. So a node that a predicate
    /// fails on gives only a warning.
    fn nodes<'a>(
        &'a self,
        evaluator: &mut Evaluator<'a>,
        document: &Document,
        violations: &mut Violations,
    ) -> Vec<NodeId> {
        let first = self.assertions().next().map_or("a rule", |assertion| &assertion.id);
        let mut undecided = Vec::new();
        let nodes = evaluator.matches(&self.context, &mut undecided);
        for (node, reason) in undecided {
            let text = format!("the context of {first} cannot be evaluated, and so does not match: {reason}");
            violations.add("NOT_MATCHED", WARNING, &text, Some((document, node)));
        }
        nodes.unwrap_or_else(|reason| {
            violations.add("NOT_EVALUATED", ERROR, &format!("the context of {first}: {reason}"), None);
            Vec::new()
        })
    }

    fn check<'a>(
        &'a self,
        evaluator: &mut Evaluator<'a>,
        document: &Document,
        node: NodeId,
        violations: &mut Violations,
    ) {
        evaluator.enter_rule(node);
        let place = Some((document, node));
        for statement in &self.statements {
            let assertion = match statement {
                Statement::Assertion(assertion) => assertion,
                Statement::Variable(variable) => {
                    evaluator.bind_at(variable, node);
                    continue;
                }
            };
            match evaluator.truth_at(&assertion.test, node) {
                Ok(value) if value != assertion.fails_if => {}
                Ok(_) => violations.add(&assertion.id, &assertion.flag, &assertion.text(evaluator, node), place),
                Err(reason) => violations.add(&assertion.id, ERROR, &format!("cannot be evaluated: {reason}"), place),
            }
            if evaluator.is_exhausted() {
                return;
            }
        }
    }
}
