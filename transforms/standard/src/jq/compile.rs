//! From a program's text to something that runs, or to an error that says where it is wrong.

use jaq_core::compile::Undefined;
use jaq_core::load::lex::Token;
use jaq_core::load::parse::{Def, Parser};
use jaq_core::load::{Arena, File, Lexer, Loader};
use jaq_core::{Compiler, Filter};
use message_transform_api::did_you_mean;

use super::builtins;
use super::lint::{EmptyValue, empty_values};
use super::program::Interpreter;
use super::rewrite::Rewriter;
use super::syntax::{Term, mark_remainders, restore_remainders};

/// Reading a program recurses at each bracket.
const MAX_NESTING: i32 = 64;
/// The jq functions that reach outside the message.
const LEFT_OUT: [&str; 11] = [
    "env",
    "$ENV",
    "input",
    "inputs",
    "input_filename",
    "halt",
    "halt_error",
    "stderr",
    "localtime",
    "strflocaltime",
    "$__loc__",
];

pub(super) struct Compiled {
    pub filter: Filter<Interpreter>,
    pub places: Vec<String>,
    pub reads_envelope: bool,
    pub empty_values: Vec<EmptyValue>,
}

/// Says where `part`, a slice of `source`, starts.
fn locate(source: &str, part: &str) -> String {
    let at = (part.as_ptr() as usize).wrapping_sub(source.as_ptr() as usize);
    let before = source.get(..at).unwrap_or(source);
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    format!("line {}, column {column}", before.matches('\n').count() + 1)
}

fn expected(source: &str, wanted: &str, found: &str) -> String {
    match found.lines().next() {
        Some(line) if line.starts_with('\'') => format!("{}: strings take double quotes", locate(source, found)),
        Some(line) => format!("{}: expected {wanted}, not `{line:.20}`", locate(source, found)),
        None => format!("expected {wanted} at the end"),
    }
}

fn parse(source: &str) -> Result<Term<'_>, String> {
    let mut depth = 0;
    for byte in source.bytes() {
        depth = (depth + i32::from(b"([{".contains(&byte)) - i32::from(b")]}".contains(&byte))).max(0);
        if depth > MAX_NESTING {
            return Err(format!("brackets are nested more than {MAX_NESTING} deep"));
        }
    }
    let mut tokens = Lexer::new(source).lex().map_err(|errors| expected(source, errors[0].0.as_str(), errors[0].1))?;
    if let Some(Token(word @ ("import" | "include"), _)) = tokens.first() {
        return Err(format!("`{word}` is not available: a program cannot read files"));
    }
    // Syntax errors are reported for the tokens as they were written.
    parse_tokens(source, &tokens)?;
    mark_remainders(&mut tokens);
    let mut term = parse_tokens(source, &tokens)?;
    restore_remainders(&mut term);
    Ok(term)
}

fn parse_tokens<'s>(source: &'s str, tokens: &[Token<&'s str>]) -> Result<Term<'s>, String> {
    let term = Parser::new(tokens).parse(|parser| parser.term());
    term.map_err(|errors| expected(source, errors[0].0.as_str(), Token::opt_as_str(errors[0].1, source)))
}

fn undefined(source: &str, name: &str, what: &Undefined) -> String {
    let reason = match what {
        _ if LEFT_OUT.contains(&name) => format!("`{name}` is not available: a program sees only its message"),
        Undefined::Filter(count) if builtins::names().any(|known| known == name) => {
            format!("`{name}` does not take {count} arguments; `;` separates them")
        }
        Undefined::Filter(_) => format!("there is no function `{name}`{}", did_you_mean(name, builtins::names())),
        other => format!("there is no {} `{name}`{}", other.as_str(), did_you_mean(name, ["$message"])),
    };
    format!("{}: {reason}", locate(source, name))
}

pub(super) fn compile(source: &str) -> Result<Compiled, String> {
    let arena = Arena::default();
    let mut body = parse(source)?;
    let mut rewriter = Rewriter::new(&arena);
    let empty_values = empty_values(&mut body);
    rewriter.rewrite(&mut body);
    // The loader takes a program only as text, but definitions as terms.
    let mut definitions: Vec<Def<&str>> = builtins::definitions();
    definitions.push(Def { name: "_program", args: Vec::new(), body });
    let modules = Loader::new(definitions).load(&arena, File { code: "_program", path: () });
    let natives = builtins::natives().into_iter().chain(rewriter.object_arities.into_iter().map(builtins::object));
    let compiler = Compiler::default().with_funs(natives).with_global_vars(["$message"]);
    let filter = compiler.compile(modules.expect("one call loads")).map_err(|files| {
        let (name, what) = &files[0].1[0];
        undefined(source, name, what)
    })?;
    Ok(Compiled { filter, places: rewriter.places, reads_envelope: rewriter.reads_envelope, empty_values })
}
