//! Calls a function for each message, and for a whole batch in one transaction.

use anyhow::Result;
use message_transform::ServiceError;
use message_transform_api::Json;

use super::Function;
use crate::{Context, Destination, DestinationFactory, Options, Outgoing, Verdict};

/// The parameters that a function may name besides the members of the payload.
const OWN: [&str; 7] = [
    "msgt_payload",
    "msgt_idempotency_key",
    "msgt_message_id",
    "msgt_sender",
    "msgt_sender_id",
    "msgt_type_name",
    "msgt_file_name",
];

pub(super) fn open(options: &mut Options) -> Result<DestinationFactory> {
    let function = Function::open(options)?;
    Ok(Box::new(move || Box::new(function.clone())))
}

/// An error that is not final may as well be a lost connection or a missing table, so it spends no attempt.
fn verdict(ServiceError { reason, is_final }: ServiceError) -> Verdict {
    if is_final { Verdict::Refused(reason) } else { Verdict::doubtful_outage(reason) }
}

impl Function {
    fn parameters(&self, outgoing: &Outgoing) -> Result<Json, String> {
        let text = str::from_utf8(outgoing.message.payload()).map_err(|_| "the payload is not UTF-8 text")?;
        let mut members = match text.trim_start_matches('\u{feff}').parse() {
            Ok(Json::Object(members)) => members,
            _ if self.takes("msgt_payload") => Vec::new(),
            _ => {
                return Err(
                    "the payload is no JSON object; the function can take it whole as `msgt_payload`".to_owned()
                );
            }
        };
        for name in OWN.into_iter().filter(|name| self.takes(name)) {
            let is_named = |label: &str| name["msgt_".len()..] == label.trim_start_matches("msgt-").replace('-', "_");
            let value = match name {
                "msgt_payload" => Some(text.to_owned()),
                _ => outgoing.labels().find(|(label, _)| is_named(label)).map(|(_, value)| value),
            };
            members.retain(|(other, _)| other != name);
            members.push((name.to_owned(), value.map_or(Json::Null, Json::from)));
        }
        Ok(Json::Object(members))
    }
}

impl Destination for Function {
    fn send(&mut self, context: &Context, batch: &[Outgoing]) -> Vec<Verdict> {
        let begun = self.service.connect().and_then(|mut connection| connection.begin().map(|()| connection));
        let mut connection = match begun {
            Ok(connection) => connection,
            Err(error) => return vec![Verdict::outage(error.reason)],
        };
        // A call that fails undoes only its own work, so those before it are still committed.
        let verdicts = context.in_turn(batch, |outgoing| match self.parameters(outgoing) {
            Ok(parameters) => connection.call(&self.name, &parameters).map_or_else(verdict, |_| Verdict::Delivered),
            Err(reason) => Verdict::Refused(reason),
        });
        let committed = connection.commit();
        drop(connection);
        match committed {
            Ok(()) => verdicts,
            Err(_) if verdicts[0] != Verdict::Delivered => verdicts,
            // Any one of them may have broken a deferred constraint, or ended the transaction.
            Err(error) if error.is_final && verdicts.len() > 1 => context
                .in_turn(&batch[..verdicts.len()], |one| self.send(context, std::slice::from_ref(one)).swap_remove(0)),
            Err(error) => vec![verdict(error)],
        }
    }

    fn check(&mut self) -> Result<()> {
        Function::check(self)
    }
}
