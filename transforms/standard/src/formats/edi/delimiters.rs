//! The characters that give an interchange its structure.

use message_transform_api::did_you_mean;
use message_transform_api::prelude::*;

use super::standard::Standard;
use crate::formats::fail;
use crate::formats::lines::is_break;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Delimiters {
    pub element: char,
    pub component: char,
    pub repeat: Option<char>,
    pub segment: char,
    #[serde(flatten)]
    pub edifact: Option<EdifactMarks>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct EdifactMarks {
    pub release: Option<char>,
    pub decimal: char,
}

impl Delimiters {
    pub fn usual(standard: Standard) -> Self {
        match standard {
            Standard::X12 => Self { element: '*', component: '>', repeat: Some('^'), segment: '~', edifact: None },
            Standard::Edifact => {
                let edifact = Some(EdifactMarks { release: Some('?'), decimal: '.' });
                Self { element: '+', component: ':', repeat: Some('*'), segment: '\'', edifact }
            }
        }
    }

    pub fn release(&self) -> Option<char> {
        self.edifact?.release
    }

    pub fn reserved(&self) -> impl Iterator<Item = char> {
        [Some(self.element), Some(self.component), self.repeat, Some(self.segment), self.release()]
            .into_iter()
            .flatten()
    }

    pub fn map(self, change: impl Fn(char) -> char) -> Self {
        Self {
            element: change(self.element),
            component: change(self.component),
            repeat: self.repeat.map(&change),
            segment: change(self.segment),
            edifact: self.edifact.map(|marks| EdifactMarks { release: marks.release.map(&change), ..marks }),
        }
    }

    /// Whether this character must be escaped or refused within a value.
    pub fn reserves(&self, character: char) -> bool {
        self.reserved().any(|reserved| reserved == character)
    }

    pub fn check(&self) -> TransformResult {
        let all: Vec<char> = self.reserved().collect();
        for (index, &character) in all.iter().enumerate() {
            if character.is_ascii_alphanumeric() || character == ' ' || is_break(character) && character != self.segment
            {
                return fail(format!("{character:?} cannot be a delimiter"));
            }
            if all[..index].contains(&character) {
                return fail(format!("{character:?} stands for two delimiters"));
            }
        }
        Ok(())
    }

    /// These delimiters, changed by the `delimiters` of a document.
    pub fn with(mut self, given: &Json) -> TransformResult<Self> {
        let Json::Object(members) = given else { return fail(format!("{} is not an object", given.brief())) };
        for (key, value) in members {
            let set = match (key.as_str(), &mut self.edifact) {
                ("element", _) => value.to().map(|character| self.element = character),
                ("component", _) => value.to().map(|character| self.component = character),
                ("repeat", _) => value.to().map(|character| self.repeat = character),
                ("segment", _) => value.to().map(|character| self.segment = character),
                ("release", Some(marks)) => value.to().map(|character| marks.release = character),
                ("decimal", Some(marks)) => value.to().map(|character| marks.decimal = character),
                _ => {
                    let hint = did_you_mean(key, ["element", "component", "repeat", "segment"]);
                    return fail(format!("unknown key `{key:.80}`{hint}"));
                }
            };
            set.map_err(|error| TransformError::from(error).at(key))?;
        }
        Ok(self)
    }
}
