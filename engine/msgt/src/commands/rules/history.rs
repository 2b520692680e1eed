//! `msgt rules history`, `diff` and `revert`.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use message_transform::{Engine, Rule, RuleAction, RuleDefinition, RuleRevision};

use super::edit::CheckFlag;
use super::text::{changed_fields, matches, print_diff};
use crate::json;
use crate::print::output::{self, JsonFlag, time};

/// List the changes to one rule or to all, oldest first, those made with SQL included
#[derive(Args)]
pub struct History {
    id: Option<i64>,
    #[command(flatten)]
    form: JsonFlag,
}

/// Show what a rule's last change did, or how two of its revisions differ
#[derive(Args)]
#[command(after_help = "Examples:\n  msgt rules diff 12\n  msgt rules diff 12 --from 31 --to 40")]
pub struct Diff {
    id: i64,
    /// The earlier revision [default: the one before --to]
    #[arg(long, value_name = "REVISION")]
    from: Option<i64>,
    /// The later revision [default: the last]
    #[arg(long, value_name = "REVISION")]
    to: Option<i64>,
}

/// Undo a rule's last change, or go back to a revision. A removed rule returns under a new id
#[derive(Args)]
#[command(after_help = "Examples:\n  msgt rules revert 12\n  msgt rules revert 12 --to 31")]
pub struct Revert {
    id: i64,
    /// The revision, as `rules history` lists it
    #[arg(long, value_name = "REVISION")]
    to: Option<i64>,
    #[command(flatten)]
    check: CheckFlag,
}

/// The revisions of one rule, of which there is at least one.
struct Revisions(Vec<RuleRevision>);

impl Revisions {
    fn of(engine: &Engine, id: i64) -> Result<Self> {
        let revisions = engine.rule_history(Some(id))?;
        ensure!(!revisions.is_empty(), "there is no rule {id}, and there never was");
        Ok(Self(revisions))
    }

    /// The position of a revision, or else of the last.
    fn position(&self, revision: Option<i64>) -> Result<usize> {
        let Some(revision) = revision else { return Ok(self.0.len() - 1) };
        let id = self.0[0].rule.id;
        let position = self.0.iter().position(|entry| entry.rule.revision == revision);
        position.with_context(|| format!("rule {id} has no revision {revision}; `msgt rules history {id}` lists them"))
    }

    /// The rule as a revision left it, unless it removed it.
    fn rule_at(&self, position: usize) -> Option<&Rule> {
        Some(&self.0[position]).filter(|entry| entry.action != RuleAction::Removed).map(|entry| &entry.rule)
    }
}

impl History {
    pub fn run(self, engine: &Engine) -> Result<()> {
        let revisions = match self.id {
            Some(id) => Revisions::of(engine, id)?.0,
            None => engine.rule_history(None)?,
        };
        if self.form.json {
            return output::json_lines(revisions.iter().map(json::revision));
        }
        let mut latest = HashMap::<i64, &RuleDefinition>::new();
        let rows = revisions.iter().map(|RuleRevision { action, at, actor, rule, .. }| {
            let details = match latest.insert(rule.id, &rule.definition).filter(|_| *action == RuleAction::Changed) {
                None => format!("for {}", matches(&rule.definition)),
                before => changed_fields(before, Some(&rule.definition))
                    .map(|it| it.to_string())
                    .collect::<Vec<_>>()
                    .join(", "),
            };
            let class = rule.definition.class.clone();
            vec![
                rule.revision.to_string(),
                time(*at),
                rule.id.to_string(),
                class,
                action.to_string(),
                actor.clone().unwrap_or_default(),
                details,
            ]
        });
        output::table(&["REVISION", "TIME", "RULE", "CLASS", "ACTION", "BY", "DETAILS"], rows)
    }
}

impl Diff {
    pub fn run(self, engine: &Engine) -> Result<()> {
        let revisions = Revisions::of(engine, self.id)?;
        let to = revisions.position(self.to)?;
        let from = if self.from.is_some() { Some(revisions.position(self.from)?) } else { to.checked_sub(1) };
        let label = |at: usize| format!("revision {} ({})", revisions.0[at].rule.revision, time(revisions.0[at].at));
        output::line(format_args!(
            "rule {}, from {} to {}",
            self.id,
            from.map_or("nothing".to_owned(), label),
            label(to)
        ))?;
        let definition = |at: usize| revisions.rule_at(at).map(|rule| &rule.definition);
        print_diff(from.and_then(definition), definition(to))
    }
}

impl Revert {
    pub fn run(self, engine: &Engine) -> Result<()> {
        let (id, revisions) = (self.id, Revisions::of(engine, self.id)?);
        let last = revisions.position(None)?;
        let target = match self.to {
            Some(_) => revisions.position(self.to)?,
            None if last > 0 => last - 1,
            None => bail!("rule {id} has not changed since it was added; `msgt rules remove {id}` removes it"),
        };
        self.check.save(engine, revisions.rule_at(last), revisions.0[target].rule.definition.clone())
    }
}
