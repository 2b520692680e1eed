//! Names the difference between two predictions, for a submission and for each of its partners.

use std::collections::BTreeMap;

use crate::rules::ERROR_PORT;
use crate::{Effect, Envelope, Key, OutputMessage, Prediction, Stop};

pub(super) fn effect(current: &Prediction, proposed: &Prediction) -> Option<Effect> {
    fn all_alike<T>(some: &[T], others: &[T], alike: impl Fn(&T, &T) -> bool) -> bool {
        some.len() == others.len() && some.iter().zip(others).all(|(one, other)| alike(one, other))
    }
    // A consumer cannot tell which rules a port message has been through, nor which rule gave the same reason.
    let seen = |message: &OutputMessage| {
        let mut envelope = Envelope { skip_rules: Vec::new(), ..Envelope::clone(&message.envelope) };
        envelope.source.iter_mut().for_each(|source| drop(source.metadata.remove(Envelope::PARENT_STREAM_ID)));
        envelope
    };
    let same_message = |one: &OutputMessage, other: &OutputMessage| {
        one.payload == other.payload && (one.envelope == other.envelope || seen(one) == seen(other))
    };
    let cause = |stop: &Stop| stop.failure.as_ref().map_or(&stop.reason, |failure| &failure.reason).clone();
    let same_stop = |one: &Stop, other: &Stop| {
        (one.stage, one.fate, &one.queue, cause(one)) == (other.stage, other.fate, &other.queue, cause(other))
    };
    // A stream that drops some of its records, or an order but not its acknowledgement, still gives something.
    let sound = |of: &Prediction| of.deliveries.iter().filter(|it| it.port.as_deref() != Some(ERROR_PORT)).count();
    if all_alike(&current.deliveries, &proposed.deliveries, same_message)
        && all_alike(&current.stops, &proposed.stops, same_stop)
    {
        None
    } else if proposed.count_problems() > current.count_problems() {
        Some(Effect::NewlyFailed)
    } else if proposed.filtered > current.filtered || sound(proposed) < sound(current) {
        Some(Effect::NewlyFiltered)
    } else if proposed.count_problems() < current.count_problems() {
        Some(Effect::Mended)
    } else {
        Some(Effect::Changed)
    }
}

/// The enterprise at the other end.
fn enterprise(envelope: &Envelope) -> Option<&str> {
    let inbound = envelope.keys.get(Key::InboundQueueEnterpriseName);
    let outbound = envelope.keys.get(Key::OutboundQueueEnterpriseName);
    if envelope.outbound { outbound.or(inbound) } else { inbound.or(outbound) }
}

/// The effect on each partner of a submission. One that nothing names has the empty name.
///
/// The rules may read the partner from the content, so the delivered messages are asked first.
pub(super) fn by_partner(
    submission: &Envelope,
    current: &Prediction,
    change: Option<&(Effect, Prediction)>,
) -> BTreeMap<String, Effect> {
    let overall = change.map_or(Effect::Unchanged, |(effect, _)| *effect);
    let mut shares = BTreeMap::<&str, [Prediction; 2]>::new();
    for (side, prediction) in [current].into_iter().chain(change.map(|(_, proposed)| proposed)).enumerate() {
        for message in &prediction.deliveries {
            if let Some(name) = enterprise(&message.envelope) {
                shares.entry(name).or_default()[side].deliveries.extend(change.map(|_| message.clone()));
            }
        }
    }
    if shares.is_empty() {
        let name = enterprise(submission).or(submission.sender.as_deref()).unwrap_or_default();
        return [(name.to_owned(), overall)].into();
    }
    // A stop names no partner, so a partner who loses or gains messages by one is charged with it.
    let own_effect = |[current, proposed]: &[Prediction; 2]| match (effect(current, proposed), overall) {
        (None, _) => Effect::Unchanged,
        (Some(Effect::NewlyFiltered), Effect::NewlyFailed) => overall,
        (Some(Effect::Changed), Effect::Mended) if proposed.deliveries.len() > current.deliveries.len() => overall,
        (Some(own), _) => own,
    };
    let mut effects: BTreeMap<_, _> =
        shares.iter().map(|(name, share)| ((*name).to_owned(), own_effect(share))).collect();
    if effects.len() == 1 || effects.values().all(|effect| *effect == Effect::Unchanged) {
        effects.values_mut().for_each(|effect| *effect = overall);
    }
    effects
}
