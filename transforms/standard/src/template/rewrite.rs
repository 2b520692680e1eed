//! Turns a template's operators into filters of ours: `a + b * 1.5` becomes `a |_add(b |_multiply("1.5"|number))`.
//!
//! The template engine cannot overload operators. Its own would divide in floating point, and would compare one of our
//! numbers with an integer by their kinds. A filter binds tighter than any operator and chains from the left, so only
//! the right operand needs brackets. Lines keep their numbers.

use message_transform_api::TransformResult;
use minijinja::Environment;
use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::values::Outcome;
use crate::errors::fail;

const COMPARISON: u8 = 1;
/// A minus sign binds tighter even than a filter.
const SIGN: u8 = 6;

/// The filter for an operator, and how tightly it binds.
fn operator(token: &Token) -> Option<(&'static str, u8)> {
    Some(match token {
        Token::Eq => ("_eq", COMPARISON),
        Token::Ne => ("_ne", COMPARISON),
        Token::Lt => ("_lt", COMPARISON),
        Token::Lte => ("_le", COMPARISON),
        Token::Gt => ("_gt", COMPARISON),
        Token::Gte => ("_ge", COMPARISON),
        Token::Ident("in") => ("_in", COMPARISON),
        Token::Ident("not") => ("_not_in", COMPARISON),
        Token::Plus => ("_add", 2),
        Token::Minus => ("_subtract", 2),
        Token::Tilde => ("_concatenate", 3),
        Token::Mul => ("_multiply", 4),
        Token::Div => ("_divide", 4),
        Token::FloorDiv => ("_floor_divide", 4),
        Token::Mod => ("_modulo", 4),
        Token::Pow => ("_power", 5),
        _ => return None,
    })
}

#[derive(Default)]
struct Rewriter {
    text: String,
    /// How tightly each operator with an unfinished operand binds. A bracket of the template's own is 0.
    open: Vec<u8>,
}

impl Rewriter {
    /// Ends the operands of the operators that bind at least this tightly.
    fn close(&mut self, binding: u8) {
        while self.open.pop_if(|open| *open >= binding).is_some() {
            self.text.push(')');
        }
    }
}

/// `source` is a template with no syntax error.
pub(super) fn with_exact_operators(source: &str, syntax: SyntaxConfig) -> Outcome<String> {
    let tokens = tokenize(source, false, syntax).collect::<Outcome<Vec<_>>>()?;
    let mut out = Rewriter::default();
    let mut copied = 0;
    let (mut follows_operand, mut awaits_loop_source) = (false, false);
    let mut previous = [&Token::BlockEnd; 2];
    for (token, span) in &tokens {
        if matches!(token, Token::TemplateData(_)) {
            continue;
        }
        let (start, end) = (span.start_offset as usize, span.end_offset as usize);
        let (gap, spelling) = (&source[copied..start], &source[start..end]);
        let mut replacement = None;
        let was_operand = std::mem::take(&mut follows_operand);
        match (token, previous) {
            (Token::Ident(word), [_, Token::BlockStart]) => awaits_loop_source = *word == "for",
            // The name of an attribute, a filter or a test, whatever word it is.
            (Token::Ident("not"), [_, Token::Ident("is")]) => {}
            (_, [_, Token::Dot | Token::Pipe | Token::Ident("is")] | [Token::Ident("is"), Token::Ident("not")]) => {
                follows_operand = true;
            }
            (Token::Ident("in"), _) if std::mem::take(&mut awaits_loop_source) => {}
            (Token::Ident("in"), [_, Token::Ident("not")]) => replacement = Some(String::new()),
            _ if was_operand && let Some((filter, binding)) = operator(token) => {
                out.close(binding);
                out.open.push(binding);
                // `"-" * 40` draws a line, whereas a string from the payload is a quantity, or a blank one.
                let repeats = matches!((previous[1], token), (Token::Str(_) | Token::String(_), Token::Mul));
                replacement = Some(format!("|{}(", if repeats { "_repeat" } else { filter }));
            }
            (Token::Minus, _) => {
                out.open.push(SIGN);
                replacement = Some(" 0|_subtract(".to_owned());
            }
            (Token::Pipe | Token::Ident("is"), _) => out.close(SIGN),
            (Token::ParenOpen | Token::BracketOpen | Token::BraceOpen, _) => out.open.push(0),
            (Token::ParenClose | Token::BracketClose | Token::BraceClose, _) => {
                out.close(COMPARISON);
                out.open.pop();
                follows_operand = true;
            }
            (Token::Ident("and" | "or" | "if" | "else" | "recursive"), _) if was_operand => out.close(COMPARISON),
            (Token::Comma | Token::Colon | Token::VariableEnd | Token::BlockEnd, _) => out.close(COMPARISON),
            (Token::Float(_), _) => {
                replacement = Some(format!("(\"{}\"|number)", spelling.replace('_', "")));
                follows_operand = true;
            }
            (Token::Ident("not"), _) => {}
            (Token::Ident(_) | Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Int128(_), _) => {
                follows_operand = true;
            }
            _ => {}
        }
        out.text.extend([gap, replacement.as_deref().unwrap_or(spelling)]);
        (copied, previous) = (end, [previous[1], token]);
    }
    Ok(out.text + &source[copied..])
}

/// Fails at a filter that does not exist, which the template engine would notice only when a message reaches it.
pub(super) fn check_filters(template: &str, source: &str, environment: &Environment) -> TransformResult {
    let mut follows_pipe = false;
    for (token, span) in tokenize(source, false, environment.syntax().clone()).map_while(Result::ok) {
        if let (Token::Ident(name), true) = (&token, follows_pipe)
            && environment.empty_state().perform_test("filter", &[(*name).into()]).is_ok_and(|exists| !exists)
        {
            return fail(format!("{template} line {}: there is no filter `{name}`", span.start_line));
        }
        follows_pipe = matches!(token, Token::Pipe);
    }
    Ok(())
}
