//! Finds the resources that a template includes, imports or extends.

use message_transform_api::TransformResult;
use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use crate::errors::fail;

/// Each name with its line. Resources are read when the rule is configured, so the names must be written out.
pub(super) fn names(name: &str, source: &str, syntax: SyntaxConfig) -> TransformResult<Vec<(String, u32)>> {
    let (tokens, spans): (Vec<_>, Vec<_>) = tokenize(source, false, syntax).map_while(Result::ok).unzip();
    let mut names = Vec::new();
    for (at, span) in spans.iter().enumerate() {
        let [Token::BlockStart, Token::Ident(tag @ ("include" | "import" | "from" | "extends")), rest @ ..] =
            &tokens[at..]
        else {
            continue;
        };
        let line = span.start_line.into();
        match rest {
            [Token::Str(other), Token::BlockEnd | Token::Ident("as" | "import"), ..] => {
                names.push(((*other).to_owned(), line))
            }
            _ => {
                return fail(format!(
                    "{name} line {line}: `{tag}` takes the name of one resource, written out in quotes"
                ));
            }
        }
    }
    Ok(names)
}
