//! Reads and changes single rules.

use axum::http::StatusCode;
use message_transform::{Rule, RuleConflict, RuleDefinition, RuleRevision, Stage};

use super::prelude::*;
use crate::rule_file::{self, Field};

pub const NO_CHECK: Argument =
    Argument::flag("no_check", "Do not check class and Config, for a library that is deployed later.");
const REVISION: Argument = Argument::integer("revision", "Refuse with 409 unless this is still the rule's revision.");
pub const EDITED: Argument =
    Argument::integer("rule", "The rule that the fields change. Without it, they are a new rule.");
/// How often an edit without a revision starts again because another server got in between.
const MAX_TRIES: usize = 20;

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("listRules", "GET /v1/rules", list, List("rules", "Rule")).summary("List the rules, in run order."),
        Route::new("addRule", "POST /v1/rules", add, Json("Rule"))
            .summary("Add a rule.")
            .takes([NO_CHECK])
            .body(Json("RuleFields")),
        Route::new("showRule", "GET /v1/rules/{id}", show, Json("Rule")).summary("Show a rule."),
        Route::new("editRule", "PATCH /v1/rules/{id}", edit, Json("Rule"))
            .summary("Change the given fields of a rule. Null clears one.")
            .takes([NO_CHECK, REVISION])
            .body(Json("RuleFields")),
        Route::new("removeRule", "DELETE /v1/rules/{id}", remove, Json("Rule"))
            .summary("Delete a rule.")
            .takes([REVISION]),
        Route::new("ruleHistory", "GET /v1/rules/history", history, List("revisions", "RuleRevision"))
            .summary("List the changes to rules, oldest first, whatever client made them.")
            .takes([Argument::integer("rule", "Only those of this rule.")]),
        Route::new("ruleChanges", "GET /v1/rules/changes", changes, List("revisions", "RuleRevisionInContext"))
            .summary("List a page of those changes, newest first, each with the revision before it.")
            .takes([
                Argument::integer("rule", "Only those of this rule."),
                Argument::integer("before", "Only those with a lower revision."),
                Argument::integer("limit", "At most this many: 50 by default, and up to 200."),
            ]),
        Route::new("listPorts", "GET /v1/rules/ports", ports, List("ports", "Port"))
            .summary("List the queues that enabled rules bind their ports to."),
        Route::new("ruleWarnings", "POST /v1/rules/warnings", warnings, Json("Warnings"))
            .summary("Name the keys of a rule that are valid, yet probably match no message. It saves nothing.")
            .takes([EDITED])
            .body(Json("RuleFields")),
        Route::new("revertRule", "POST /v1/rules/{id}/revert", revert, Json("Rule"))
            .summary("Go back to a revision. A removed rule returns under a new id, unless it already has.")
            .takes([Argument::integer("to", "The revision.").required(), NO_CHECK, REVISION]),
    ]
}

pub fn visible(call: &Call) -> Result<Vec<Rule>> {
    Ok(call.engine().rules()?.into_iter().filter(|rule| call.reaches(rule.definition.value_chain)).collect())
}

fn list(call: Call) -> Result<Reply> {
    Reply::list("rules", visible(&call)?.iter().map(json::rule))
}

fn ports(call: Call) -> Result<Reply> {
    let rules = visible(&call)?;
    let bound = rules.iter().filter(|rule| rule.definition.enabled).flat_map(|rule| {
        let RuleDefinition { value_chain, class, .. } = &rule.definition;
        rule.definition.port_queues().into_iter().map(move |(port, queue)| {
            json!({"value_chain": value_chain, "rule": rule.id, "class": class, "port": port, "queue": queue})
        })
    });
    Reply::list("ports", bound)
}

fn show(call: Call) -> Result<Reply> {
    Reply::json(json::rule(&own_rule(&call, call.id()?)?))
}

/// Another value chain's rule looks like none at all.
fn own_rule(call: &Call, id: i64) -> Result<Rule> {
    let rule = visible(call)?.into_iter().find(|rule| rule.id == id);
    rule.ok_or_else(|| Problem::not_found(format_args!("there is no rule {id}")))
}

pub fn check_value_chain(call: &Call, rule: &RuleDefinition) -> Result<()> {
    let refusal = || Problem::forbidden(format_args!("the rules must be of value chain {}", call.value_chain()));
    call.reaches(rule.value_chain).then_some(()).ok_or_else(refusal)
}

/// Sets the fields that the body has, and says which they were.
fn set_fields(call: &Call, rule: &mut RuleDefinition) -> Result<Vec<Field>> {
    let mut fields = Vec::new();
    for (label, text) in call.json::<Arguments>()?.0 {
        let field = Field::claim(&label, "field", fields.iter().copied()).map_err(Problem::invalid)?;
        let text = Some(text.as_str()).filter(|text| !text.is_empty());
        field.set(rule, text).map_err(|why| Problem::invalid(format_args!("{field} {why}")))?;
        fields.push(field);
    }
    Ok(fields)
}

/// The rule `id` with the body's fields, or else a new rule of those fields.
pub fn draft(call: &Call, id: Option<i64>) -> Result<RuleDefinition> {
    if let Some(id) = id {
        return edited(call, own_rule(call, id)?.definition);
    }
    let mut rule = RuleDefinition::new("", Stage::Enqueue);
    rule.value_chain = call.value_chain();
    let given = set_fields(call, &mut rule)?;
    match [Field::TransformClass, Field::TransformOn].into_iter().find(|field| !given.contains(field)) {
        Some(missing) => Err(Problem::invalid(format_args!("`{}` is missing", missing.name()))),
        None => check_value_chain(call, &rule).map(|()| rule),
    }
}

fn edited(call: &Call, mut rule: RuleDefinition) -> Result<RuleDefinition> {
    set_fields(call, &mut rule)?;
    check_value_chain(call, &rule).map(|()| rule)
}

fn add(call: Call) -> Result<Reply> {
    let unchecked = call.arguments.flag(NO_CHECK.name)?;
    Reply::json(json::rule(&rule_file::save_rule(&call.operator(), None, draft(&call, None)?, unchecked)?))
}

fn warnings(call: Call) -> Result<Reply> {
    Reply::list("warnings", rule_file::doubts(&draft(&call, call.arguments.parse(EDITED.name)?)?))
}

/// Answers with the rule that `change` saved. It is given the rule's id, and a test of whether a revision is other than
/// the one that the caller names. If the caller names none, it runs again after a conflict.
fn unless_changed(
    call: &Call,
    change: impl Fn(i64, &dyn Fn(i64) -> bool) -> Result<Result<Rule, RuleConflict>>,
) -> Result<Reply> {
    let id = call.id()?;
    let named = call.arguments.parse::<i64>(REVISION.name)?;
    let _editing = call.server.editing.lock();
    for _ in 0..MAX_TRIES {
        match (change(id, &|revision| named.is_some_and(|named| named != revision))?, named) {
            (Ok(rule), _) => return Reply::json(json::rule(&rule)),
            (Err(RuleConflict::Restored(successor)), _) => {
                let detail = format_args!("rule {id} is already restored, as rule {successor}");
                return Err(Problem::new(StatusCode::CONFLICT, "restored", detail).with(json!({"rule": successor})));
            }
            (Err(_), Some(revision)) => {
                let detail = format_args!("rule {id} has changed since revision {revision}");
                return Err(Problem::new(StatusCode::CONFLICT, "changed", detail));
            }
            (Err(_), None) => {}
        }
    }
    Err(Problem::busy(format_args!("others keep changing rule {id}")))
}

fn edit(call: Call) -> Result<Reply> {
    unless_changed(&call, |id, is_unseen| {
        let Rule { revision, definition, .. } = own_rule(&call, id)?;
        if is_unseen(revision) {
            return Ok(Err(RuleConflict::Changed));
        }
        Ok(call.operator().edit_rule_at(
            id,
            revision,
            edited(&call, definition)?,
            call.arguments.flag(NO_CHECK.name)?,
        )?)
    })
}

fn remove(call: Call) -> Result<Reply> {
    unless_changed(&call, |id, is_unseen| {
        let revision = own_rule(&call, id)?.revision;
        if is_unseen(revision) {
            return Ok(Err(RuleConflict::Changed));
        }
        Ok(call.operator().remove_rule_at(id, revision)?)
    })
}

/// Oldest first.
fn own_history(call: &Call, rule: Option<i64>) -> Result<Vec<RuleRevision>> {
    let mut revisions = call.engine().rule_history(rule)?;
    revisions.retain(|it| call.reaches(it.rule.definition.value_chain));
    Ok(revisions)
}

fn history(call: Call) -> Result<Reply> {
    Reply::list("revisions", own_history(&call, call.arguments.parse("rule")?)?.iter().map(json::revision))
}

fn changes(call: Call) -> Result<Reply> {
    let before = call.arguments.parse("before")?.unwrap_or(i64::MAX);
    let limit = call.arguments.count("limit", 200)?.unwrap_or(50);
    let page: Vec<RuleRevision> = match call.arguments.parse("rule")? {
        None => call.engine().rule_history_before(call.scope, before, limit)?,
        rule => {
            own_history(&call, rule)?.into_iter().rev().filter(|it| it.rule.revision < before).take(limit).collect()
        }
    };
    let in_context = |entry: &RuleRevision| {
        let history = own_history(&call, Some(entry.rule.id))?;
        let previous = history.iter().rfind(|other| other.rule.revision < entry.rule.revision);
        let context = json!({"previous": previous.map(json::revision), "latest": history.last().map(json::revision)});
        Ok(json::merged(json::revision(entry), context))
    };
    Reply::list("revisions", page.iter().map(in_context).collect::<Result<Vec<_>>>()?)
}

fn revert(call: Call) -> Result<Reply> {
    let wanted = call.arguments.required::<i64>("to")?;
    let unchecked = call.arguments.flag(NO_CHECK.name)?;
    unless_changed(&call, |id, is_unseen| {
        let revisions = call.engine().rule_history(Some(id))?;
        let is_own = |revision: &&RuleRevision| call.reaches(revision.rule.definition.value_chain);
        let target = revisions.iter().filter(is_own).find(|revision| revision.rule.revision == wanted);
        let target = target.ok_or_else(|| Problem::not_found(format_args!("rule {id} has no revision {wanted}")))?;
        let definition = target.rule.definition.clone();
        match revisions.last().filter(is_own).map(|last| last.rule.revision) {
            Some(last) if is_unseen(last) => Ok(Err(RuleConflict::Changed)),
            Some(last) => Ok(call.operator().edit_rule_at(id, last, definition, unchecked)?),
            // One that has moved to another value chain is as good as removed from this one.
            None => Ok(Ok(rule_file::save_rule(&call.operator(), None, definition, unchecked)?)),
        }
    })
}
