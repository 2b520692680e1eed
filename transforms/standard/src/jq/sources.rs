//! The texts of a program and its modules. Terms borrow from them, so a term's address tells where it was written.

use jaq_core::load::lex::StrPart;

use super::syntax::{Term, children};

#[derive(Default)]
pub(super) struct Sources<'s> {
    /// Each text, with the name of its resource unless it stands in the Config.
    texts: Vec<(Option<&'s str>, &'s str)>,
}

impl<'s> Sources<'s> {
    pub fn add(&mut self, name: Option<&'s str>, text: &'s str) {
        self.texts.push((name, text));
    }

    /// The resource in which `part` lies, and the text before it there.
    fn find(&self, part: &str) -> Option<(Option<&'s str>, &'s str)> {
        let before = |text: &'s str| text.get(..part.as_ptr().addr().checked_sub(text.as_ptr().addr())?);
        self.texts.iter().find_map(|(name, text)| Some((*name, before(text)?)))
    }

    /// Such as `money.jq, line 3, column 7`.
    pub fn locate(&self, part: &str) -> String {
        let (name, before) = self.find(part).unwrap_or(self.texts[0]);
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        let name = name.map(|name| format!("{name}, ")).unwrap_or_default();
        format!("{name}line {}, column {column}", before.matches('\n').count() + 1)
    }

    /// Such as `money.jq, line 3`, for a term that was written in a resource.
    pub fn resource_line(&self, term: &mut Term<'s>) -> Option<String> {
        let own = match term {
            Term::Num(text) | Term::Var(text) | Term::Call(text, _) => Some(*text),
            Term::Str(_, parts) => {
                parts.iter().find_map(|part| if let StrPart::Str(text) = part { Some(*text) } else { None })
            }
            _ => None,
        };
        match own.and_then(|text| self.find(text)) {
            Some((name, before)) => Some(format!("{}, line {}", name?, before.matches('\n').count() + 1)),
            None => children(term).into_iter().find_map(|child| self.resource_line(child)),
        }
    }
}
