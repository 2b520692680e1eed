//! Reads a program and the modules that it imports or includes, and makes one term of them.
//!
//! Each function of a module gets a name that no program can spell, so modules cannot disturb each other. The later
//! steps then treat those functions as the program's own.

use std::collections::{BTreeMap, BTreeSet};

use jaq_core::load::lex::{StrPart, Tok, Token};
use jaq_core::load::parse::{Def, Parser};
use jaq_core::load::{Arena, Lexer};
use message_transform_api::did_you_mean;
use message_transform_api::prelude::*;

use super::sources::Sources;
use super::syntax::{Term, children, mark_remainders, restore_remainders};
use crate::errors::fail;

/// Reading a program recurses at each bracket, and at each module that imports another.
const MAX_NESTING: usize = 64;

type Tokens<'s> = Vec<Token<&'s str>>;

/// A function as a text may call it.
#[derive(Clone, Copy)]
struct Binding<'s> {
    /// The name under which its module was imported.
    module: Option<&'s str>,
    name: &'s str,
    arity: usize,
    /// The name that calls get.
    target: &'s str,
}

impl<'s> Binding<'s> {
    fn own(name: &'s str, arity: usize) -> Self {
        Self { module: None, name, arity, target: name }
    }
}

pub(super) struct Linker<'s> {
    setup: &'s Setup,
    arena: &'s Arena,
    pub sources: Sources<'s>,
    /// The functions of each module that has been read.
    exports: BTreeMap<&'s str, Vec<Binding<'s>>>,
    /// The modules that are being read, outermost first.
    open: Vec<&'s str>,
    /// Those of all modules, each after the ones that it calls.
    definitions: Vec<Def<&'s str>>,
}

impl<'s> Linker<'s> {
    pub fn new(setup: &'s Setup, arena: &'s Arena) -> Self {
        Self {
            setup,
            arena,
            sources: Sources::default(),
            exports: BTreeMap::new(),
            open: Vec::new(),
            definitions: Vec::new(),
        }
    }

    /// `name` is that of the resource, if the program is one.
    pub fn link(&mut self, name: Option<&'s str>, text: &'s str) -> TransformResult<Term<'s>> {
        let (mut scope, tokens) = self.open_text(name, text)?;
        let mut body = self.parse(text, tokens, false)?;
        self.resolve(&mut body, &mut scope)?;
        // An unused function must cause no warning, and load no table.
        let mut called = BTreeSet::new();
        note_calls(&mut body, &mut called);
        let mut used = Vec::new();
        while let Some(mut definition) = self.definitions.pop() {
            if called.contains(definition.name) {
                note_calls(&mut definition.body, &mut called);
                used.push(definition);
            }
        }
        used.reverse();
        Ok(if used.is_empty() { body } else { Term::Def(used, Box::new(body)) })
    }

    fn expected<T>(&self, wanted: &str, found: &str) -> TransformResult<T> {
        let place = self.sources.locate(found);
        fail(match found.lines().next() {
            Some(line) if line.starts_with('\'') => format!("{place}: strings take double quotes"),
            Some(line) => format!("{place}: expected {wanted}, not `{line:.20}`"),
            None => format!("{place}: expected {wanted} at the end"),
        })
    }

    /// Reads the modules that a text names at its start. Gives their functions, and the rest of its tokens.
    fn open_text(&mut self, name: Option<&'s str>, text: &'s str) -> TransformResult<(Vec<Binding<'s>>, Tokens<'s>)> {
        self.sources.add(name, text);
        let mut depth = 0;
        for (at, character) in text.char_indices() {
            depth = (depth + usize::from("([{".contains(character))).saturating_sub(")]}".contains(character).into());
            if depth > MAX_NESTING {
                return fail(format!(
                    "{}: brackets are nested more than {MAX_NESTING} deep",
                    self.sources.locate(&text[at..])
                ));
            }
        }
        let tokens = Lexer::new(text).lex().or_else(|errors| self.expected(errors[0].0.as_str(), errors[0].1))?;
        let mut scope = Vec::new();
        let mut rest = &tokens[..];
        loop {
            let (path, module);
            (path, module, rest) = match rest {
                [Token("include", _), Token(_, Tok::Str(path)), Token(";", _), rest @ ..] => (path, None, rest),
                [
                    Token("import", _),
                    Token(_, Tok::Str(path)),
                    Token("as", _),
                    Token(name, Tok::Word),
                    Token(";", _),
                    rest @ ..,
                ] => (path, Some(*name), rest),
                [Token(word @ ("import" | "include"), _), ..] => {
                    return fail(format!(
                        r#"{}: write `import "name" as m;` or `include "name";`"#,
                        self.sources.locate(word)
                    ));
                }
                _ => break,
            };
            let [StrPart::Str(path)] = path[..] else { return fail("a module's name must be plain text") };
            scope.extend(self.import(path)?.into_iter().map(|binding| Binding { module, ..binding }));
        }
        let header = tokens.len() - rest.len();
        Ok((scope, tokens.into_iter().skip(header).collect()))
    }

    /// A module comes as the definitions before `.`.
    fn parse(&self, text: &'s str, mut tokens: Tokens<'s>, is_module: bool) -> TransformResult<Term<'s>> {
        let parse = |tokens: &[Token<&'s str>]| {
            let term = Parser::new(tokens).parse(|parser| match is_module {
                true => parser.defs().map(|definitions| Term::Def(definitions, Box::default())),
                false => parser.term(),
            });
            term.or_else(|errors| self.expected(errors[0].0.as_str(), Token::opt_as_str(errors[0].1, text)))
        };
        // Syntax errors are reported for the tokens as they were written.
        parse(&tokens)?;
        mark_remainders(&mut tokens);
        let mut term = parse(&tokens)?;
        restore_remainders(&mut term);
        Ok(term)
    }

    fn import(&mut self, path: &'s str) -> TransformResult<Vec<Binding<'s>>> {
        let name: &str = self.arena.alloc(format!("{}.jq", path.strip_suffix(".jq").unwrap_or(path)));
        if let Some(exports) = self.exports.get(name) {
            return Ok(exports.clone());
        }
        let place = self.sources.locate(path);
        if self.open.contains(&name) {
            return fail(format!("{place}: the modules import each other: {}, {name}", self.open.join(", ")));
        } else if self.open.len() == MAX_NESTING {
            return fail(format!("{place}: modules are nested more than {MAX_NESTING} deep"));
        }
        let text: &str = self.arena.alloc(self.setup.resource_text(name).map_err(|error| error.at(place))?);
        self.open.push(name);
        let (mut scope, tokens) = self.open_text(Some(name), text)?;
        self.open.pop();
        let imported = scope.len();
        let Term::Def(definitions, _) = self.parse(text, tokens, true)? else { unreachable!("`parse` made it") };
        for mut definition in definitions {
            let target = self.arena.alloc(format!("{} ({name})", definition.name));
            scope.push(Binding { target, ..Binding::own(definition.name, definition.args.len()) });
            self.resolve_body(&mut definition, &mut scope)?;
            self.definitions.push(Def { name: target, ..definition });
        }
        Ok(self.exports.entry(name).or_insert(scope.split_off(imported)).clone())
    }

    fn resolve_body(&self, definition: &mut Def<&'s str>, scope: &mut Vec<Binding<'s>>) -> TransformResult {
        let outer = scope.len();
        scope.extend(definition.args.iter().map(|name| Binding::own(name, 0)));
        self.resolve(&mut definition.body, scope)?;
        scope.truncate(outer);
        Ok(())
    }

    /// Gives each call of a module's function that function's new name.
    fn resolve(&self, term: &mut Term<'s>, scope: &mut Vec<Binding<'s>>) -> TransformResult {
        match term {
            Term::Def(definitions, body) => {
                let outer = scope.len();
                for definition in definitions {
                    scope.push(Binding::own(definition.name, definition.args.len()));
                    self.resolve_body(definition, scope)?;
                }
                self.resolve(body, scope)?;
                scope.truncate(outer);
                return Ok(());
            }
            Term::Call(called, arguments) => self.resolve_call(called, arguments.len(), scope)?,
            Term::Str(Some(format), _) => self.resolve_call(format, 0, scope)?,
            _ => {}
        }
        children(term).into_iter().try_for_each(|child| self.resolve(child, scope))
    }

    fn resolve_call(&self, called: &mut &'s str, arity: usize, scope: &[Binding<'s>]) -> TransformResult {
        let (module, name) = called.split_once("::").map_or((None, *called), |(module, name)| (Some(module), name));
        let known = || scope.iter().filter(|binding| binding.module == module);
        let reason = match (known().rfind(|binding| (binding.name, binding.arity) == (name, arity)), module) {
            (Some(binding), _) => {
                *called = if binding.target == name { called } else { binding.target };
                return Ok(());
            }
            (None, None) => return Ok(()),
            (None, Some(module)) if known().next().is_none() => {
                format!("no module with functions is imported as `{module}`")
            }
            _ if known().any(|it| it.name == name) => {
                format!("`{called}` does not take {arity} arguments; `;` separates them")
            }
            _ => format!("there is no function `{called}`{}", did_you_mean(name, known().map(|binding| binding.name))),
        };
        fail(format!("{}: {reason}", self.sources.locate(called)))
    }
}

fn note_calls<'s>(term: &mut Term<'s>, called: &mut BTreeSet<&'s str>) {
    if let Term::Call(name, _) | Term::Str(Some(name), _) = term {
        called.insert(name);
    }
    children(term).into_iter().for_each(|child| note_calls(child, called));
}
