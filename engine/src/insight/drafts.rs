//! Previews a change to one rule or one resource file.

use std::ops::ControlFlow;

use crate::admin::check_key_is_free;
use crate::{Difference, Engine, Error, ImportReport, MessageFilter, Preview, Result, Rule, RuleDefinition};

impl Engine {
    /// As [`Engine::preview`], for a new rule or for an edit of the rule `id`, which may change its key.
    #[doc(hidden)]
    pub fn preview_rule(
        &self,
        id: Option<i64>,
        definition: RuleDefinition,
        filter: &MessageFilter,
        report: impl FnMut(Difference) -> ControlFlow<()>,
    ) -> Result<Preview> {
        self.check_rule(&definition, true)?;
        let current = self.inner.plan()?;
        check_key_is_free(current.rules.iter().map(|rule| &**rule), id, &definition)?;
        let mut change = ImportReport::default();
        let proposed = Rule { id: id.unwrap_or(0), revision: 0, definition };
        match id {
            None => change.added.push(proposed),
            Some(id) => {
                let before = current.rules.iter().find(|rule| rule.id == id).ok_or_else(|| Error::no_rule(id))?;
                change.changed.push((Rule::clone(before), proposed));
            }
        }
        let types = current.types.clone();
        let resources = current.resources.clone();
        self.compare(&self.proposal_of(current, change, types, resources)?, self.inner.forwarding(), filter, report)
    }

    /// As [`Engine::preview`], for new bytes in a resource file.
    #[doc(hidden)]
    pub fn preview_resource(
        &self,
        value_chain: i64,
        name: &str,
        content: Vec<u8>,
        filter: &MessageFilter,
        report: impl FnMut(Difference) -> ControlFlow<()>,
    ) -> Result<Preview> {
        let current = self.inner.plan()?;
        let changes = [((value_chain, name.to_owned()), Some(content.into()))].into();
        let resources = current.resources.with(&changes, self.limits())?;
        let types = current.types.clone();
        let proposal = self.proposal_of(current, ImportReport::default(), types, resources)?;
        self.compare(&proposal, self.inner.forwarding(), filter, report)
    }
}
