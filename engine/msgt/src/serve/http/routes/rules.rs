//! Reads and changes single rules.

use axum::http::StatusCode;
use message_transform::{Rule, RuleAction, RuleDefinition, RuleRevision, Stage};

use super::prelude::*;
use crate::rule_file::Field;

pub const NO_CHECK: Argument =
    Argument::flag("no_check", "Do not check class and Config, for a library that is deployed later.");
const REVISION: Argument = Argument::integer("revision", "Refuse with 409 unless this is still the rule's revision.");

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("listRules", "GET /v1/rules", list, List("rules", "Rule")).summary("List the rules, in run order."),
        Route::new("addRule", "POST /v1/rules", add, Json("Rule"))
            .summary("Add a rule.")
            .takes([NO_CHECK])
            .body(Json("RuleFields")),
        Route::new("showRule", "GET /v1/rules/{id}", |call| Reply::json(json::rule(&own_rule(&call)?)), Json("Rule"))
            .summary("Show a rule."),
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
        Route::new("revertRule", "POST /v1/rules/{id}/revert", revert, Json("Rule"))
            .summary("Go back to a revision. A removed rule returns under a new id.")
            .takes([Argument::integer("to", "The revision.").required(), NO_CHECK]),
    ]
}

pub fn visible(call: &Call) -> Result<Vec<Rule>> {
    Ok(call.engine().rules()?.into_iter().filter(|rule| call.reaches(rule.definition.value_chain)).collect())
}

fn list(call: Call) -> Result<Reply> {
    Reply::list("rules", visible(&call)?.iter().map(json::rule))
}

/// Another value chain's rule looks like none at all.
fn own_rule(call: &Call) -> Result<Rule> {
    let id = call.id()?;
    let rule = visible(call)?.into_iter().find(|rule| rule.id == id);
    let rule = rule.ok_or_else(|| Problem::not_found(format_args!("there is no rule {id}")))?;
    match call.arguments.parse::<i64>(REVISION.name)? {
        Some(revision) if revision != rule.revision => Err(Problem::new(
            StatusCode::CONFLICT,
            "changed",
            format_args!("rule {id} has changed since revision {revision}"),
        )),
        _ => Ok(rule),
    }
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

fn save(call: &Call, id: Option<i64>, rule: RuleDefinition) -> Result<Reply> {
    check_value_chain(call, &rule)?;
    let saved = crate::rule_file::save_rule(call.engine(), id, rule, call.arguments.flag(NO_CHECK.name)?)?;
    Reply::json(json::rule(&saved))
}

fn add(call: Call) -> Result<Reply> {
    let mut rule = RuleDefinition::new("", Stage::Enqueue);
    rule.value_chain = call.value_chain();
    let given = set_fields(&call, &mut rule)?;
    match [Field::TransformClass, Field::TransformOn].into_iter().find(|field| !given.contains(field)) {
        Some(missing) => Err(Problem::invalid(format_args!("`{}` is missing", missing.name()))),
        None => save(&call, None, rule),
    }
}

fn edit(call: Call) -> Result<Reply> {
    let _editing = call.server.editing.lock();
    let Rule { id, mut definition, .. } = own_rule(&call)?;
    set_fields(&call, &mut definition)?;
    save(&call, Some(id), definition)
}

fn remove(call: Call) -> Result<Reply> {
    let _editing = call.server.editing.lock();
    Reply::json(json::rule(&call.engine().remove_rule(own_rule(&call)?.id)?))
}

fn history(call: Call) -> Result<Reply> {
    let revisions = call.engine().rule_history(call.arguments.parse("rule")?)?;
    Reply::list(
        "revisions",
        revisions.iter().filter(|it| call.reaches(it.rule.definition.value_chain)).map(json::revision),
    )
}

fn revert(call: Call) -> Result<Reply> {
    let (id, wanted) = (call.id()?, call.arguments.required::<i64>("to")?);
    let _editing = call.server.editing.lock();
    let revisions = call.engine().rule_history(Some(id))?;
    let is_own = |revision: &&RuleRevision| call.reaches(revision.rule.definition.value_chain);
    let target = revisions.iter().filter(is_own).find(|revision| revision.rule.revision == wanted);
    let target = target.ok_or_else(|| Problem::not_found(format_args!("rule {id} has no revision {wanted}")))?;
    // One that has moved to another value chain is as good as removed from this one.
    let stands = revisions.last().filter(is_own).is_some_and(|last| last.action != RuleAction::Removed);
    save(&call, stands.then_some(id), target.rule.definition.clone())
}
