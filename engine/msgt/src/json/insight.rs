//! The JSON forms of explanations, previews, findings and replays. Scripts rely on them: add fields, but never rename one.

use std::collections::BTreeMap;

use message_transform::{
    Difference, Error, Explanation, Finding, Miss, Prediction, Preview, ReplayPlan, Replayed, Rule, StepTrace, Stop,
    StreamTrace, SubmissionDetails, SubmissionSummary,
};
use serde_json::{Value, json};

use crate::diff::{self, Passage};
use crate::json::{self, BytesJson, EnvelopeJson, OutputJson, merged};

/// An explanation by stream, with the nearest `most_misses` of each.
pub fn explanation(explanation: &Explanation, most_misses: usize) -> Value {
    let stream = |stream: &StreamTrace| {
        let steps = stream.steps.iter().zip(diff::passages(&stream.input, &stream.steps));
        let steps = steps.map(|(trace, passages)| merged(rule_head(&trace.rule), step(stream, trace, &passages)));
        let misses = stream.misses.iter().take(most_misses).map(|each| merged(rule_head(&each.rule), miss(each)));
        json!({
            "stage": stream.stage,
            "reached": stream.reached,
            "input": OutputJson::new(&stream.input, 1),
            "steps": steps.collect::<Vec<_>>(),
            "misses": misses.collect::<Vec<_>>(),
            "more_misses": stream.misses.len().saturating_sub(most_misses),
            "stop": stream.stop.as_ref().map(stop),
        })
    };
    json!({
        "streams": explanation.streams.iter().map(stream).collect::<Vec<_>>(),
        "untraced": explanation.untraced,
        "duplicate": explanation.is_duplicate,
        "prediction": prediction(&explanation.prediction),
    })
}

/// An explanation by rule, in the order of their ids. A rule has matched if it did in any stream.
pub fn explanation_by_rule(explanation: &Explanation) -> Vec<Value> {
    let mut runs = BTreeMap::<i64, (&Rule, Vec<Value>)>::new();
    let mut nearest = BTreeMap::<i64, &Miss>::new();
    for stream in &explanation.streams {
        for (trace, passages) in stream.steps.iter().zip(diff::passages(&stream.input, &stream.steps)) {
            runs.entry(trace.rule.id).or_insert((&trace.rule, Vec::new())).1.push(step(stream, trace, &passages));
        }
        for miss in stream.misses.iter() {
            let known = nearest.entry(miss.rule.id).or_insert(miss);
            *known = std::cmp::min_by_key(*known, miss, |miss| (!miss.is_near(), miss.mismatches.len()));
        }
    }
    let missed = nearest
        .into_iter()
        .map(|(id, each)| (id, merged(rule_head(&each.rule), merged(miss(each), json!({"matched": false})))));
    let mut lines: BTreeMap<i64, Value> = missed.collect();
    for (id, (rule, runs)) in runs {
        lines.insert(id, merged(rule_head(rule), json!({"matched": true, "mismatches": [], "runs": runs})));
    }
    lines.into_values().collect()
}

fn rule_head(Rule { id, revision, definition: rule, .. }: &Rule) -> Value {
    json!({
        "rule": id,
        "revision": revision,
        "class": rule.class,
        "stage": rule.stage,
        "precedence": rule.precedence,
        "enabled": rule.enabled,
        "rematch": rule.rematch,
    })
}

fn step(stream: &StreamTrace, step: &StepTrace, passages: &[Passage]) -> Value {
    let output =
        |Passage { output, changes }: &Passage| merged(json!({"changes": changes}), OutputJson::new(output, 1));
    let failure = stream.stop.as_ref().filter(|stop| stop.failure.as_ref().is_some_and(|it| it.rule == step.rule.id));
    json!({
        "message": stream.input.id,
        "microseconds": step.tally.map(|tally| tally.time.as_micros() as u64),
        "received": step.tally.map(|tally| tally.received),
        "onward": step.tally.map(|tally| tally.onward),
        "to_ports": step.tally.map(|tally| tally.to_ports),
        "outputs": passages.iter().map(output).collect::<Vec<_>>(),
        "log": step.log,
        "stop": failure.map(stop),
    })
}

fn miss(miss: &Miss) -> Value {
    let details = miss.mismatches.iter();
    let details = details.map(|it| json!({"field": it.key, "wanted": it.wanted, "found": it.found, "slip": it.slip}));
    json!({
        "mismatches": miss.mismatches.iter().map(|mismatch| mismatch.key).collect::<Vec<_>>(),
        "details": details.collect::<Vec<_>>(),
        "near": miss.is_near(),
        "already_ran": miss.already_ran,
        "would_match_after": miss.would_match_after,
    })
}

fn stop(Stop { stage, queue, fate, reason, failure, .. }: &Stop) -> Value {
    json!({"stage": stage, "queue": queue.name, "fate": fate, "error": reason, "rule": failure.as_ref().map(|it| it.rule)})
}

/// What consumers would get, and what would be stopped.
pub fn prediction(prediction: &Prediction) -> Value {
    json!({
        "deliveries": prediction.deliveries.iter().map(|message| OutputJson::new(message, 1)).collect::<Vec<_>>(),
        "stops": prediction.stops.iter().map(stop).collect::<Vec<_>>(),
        "filtered": prediction.filtered,
    })
}

/// A submission that proposed rules treat differently, and for whom.
pub fn affected(Difference { submission: of, effect, partners, .. }: &Difference) -> Value {
    let partners: Vec<_> = partners.iter().filter(|name| !name.is_empty()).collect();
    json!({"submission": submission(of), "effect": effect, "partners": partners})
}

/// The same, with what differs.
pub fn difference(difference @ Difference { submission, current, proposed, .. }: &Difference) -> Value {
    let outcomes = json!({
        "changes": diff::predictions(&submission.envelope.queue, current, proposed),
        "current": prediction(current),
        "proposed": prediction(proposed),
    });
    merged(affected(difference), outcomes)
}

/// The totals of a preview, those of each partner, and how many submissions were stopped either way.
pub fn preview_by_partner(of: &Preview) -> Value {
    let partner =
        |(name, counts): (&String, _)| merged(json!({"partner": Some(name).filter(|it| !it.is_empty())}), counts);
    let partners: Vec<_> = of.partners.iter().map(partner).collect();
    let first_stop = of.first_stop.as_ref().map(stop);
    merged(preview(of), json!({"partners": partners, "stopped": of.stopped, "first_stop": first_stop}))
}

/// The totals of a preview.
pub fn preview(Preview { import, counts, .. }: &Preview) -> Value {
    let rules = json!({"added": import.added.len(), "changed": import.changed.len(), "removed": import.removed.len()});
    merged(json!({"examined": counts.values().sum::<u64>(), "rules": rules}), counts)
}

/// Something that lint found.
pub fn finding(Finding { kind, rule, other, text, .. }: &Finding) -> Value {
    let severity = if kind.is_error() { "error" } else { "warning" };
    merged(
        rule_head(rule),
        json!({"severity": severity, "kind": kind, "other": other.as_ref().map(|it| it.id), "text": text}),
    )
}

/// A submission without its payload.
pub fn submission(submission: &SubmissionSummary) -> Value {
    let own = json!({
        "id": submission.id,
        "received_at": submission.received_at,
        "outcome": submission.outcome,
        "filtered_by": submission.filtered_by,
        "error": submission.error,
        "replay_of": submission.replay_of,
        "replayed_as": submission.replayed_as,
    });
    merged(own, EnvelopeJson::from(&submission.envelope))
}

/// All that is kept of a submission.
pub fn submission_details(
    SubmissionDetails { summary, original, chain, log, messages, actor, .. }: &SubmissionDetails,
) -> Value {
    let history = json!({"enqueue_chain": chain, "enqueue_log": log, "messages": messages, "actor": actor});
    merged(merged(submission(summary), history), BytesJson("original", original))
}

/// What became of the replay of a submission: the form of an enqueue's outcome, and more.
pub fn replayed(submission: i64, result: &Result<Replayed, Error>) -> Value {
    let enqueued = json::enqueued(&result.as_ref().map(|replayed| replayed.enqueued.clone()).map_err(Clone::clone));
    let more = result.as_ref().ok().map(|Replayed { cancelled, delivered, rejected, withheld_ports, .. }| {
        json!({"cancelled": cancelled, "delivered": delivered, "rejected": rejected, "withheld_ports": withheld_ports})
    });
    merged(merged(enqueued, json!({"replay_of": submission})), more)
}

/// What a replay or a correction would do.
pub fn replay_plan(plan: &ReplayPlan) -> Value {
    json!({
        "queued": plan.queued,
        "rejected": plan.rejected,
        "cancelled": plan.cancelled,
        "delivered": plan.delivered,
        "withheld_ports": plan.withheld_ports,
        "partly_purged": plan.is_partly_purged,
        "corrections": plan.corrections,
        "resent": plan.is_resent,
        "error": plan.error,
    })
}
