//! Corrects one stored message, such as a row of a file, and leaves the others of its submission alone.

use std::sync::Arc;
use std::time::Duration;

use super::rejected::Resumption;
use crate::queue::Engine;
use crate::rules::ERROR_PORT;
use crate::runner::Plan;
use crate::store::{Submission, Superseded};
use crate::stream::{Job, Output, Spool};
use crate::{Error, ReplayPlan, Replayed, Result};

enum Correction {
    /// The payload takes the place of the stored one.
    Stored(Output),
    /// The record goes through the Enqueue rules that it has not passed yet.
    Rejected(Arc<Plan>, Box<Resumption>),
}

impl Engine {
    /// Puts a new message with this payload in the place of a stored one, which is cancelled unless it is done.
    ///
    /// The payload is as stored, so no Enqueue rule runs on it. But a record that an Enqueue rule sent to its `error`
    /// port goes through that rule again, and the ones after it. A message can be corrected once. After an error
    /// nothing has changed.
    ///
    /// ```
    /// use message_transform::NewMessage;
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let engine = message_transform::Engine::builder(folder.path().join("orders.db")).open()?;
    /// let wrong = engine.enqueue(NewMessage::new("inbox/Orders", r#"{"net":1250}"#))?.messages[0].id;
    /// assert_eq!(engine.correct(wrong, r#"{"net":12.50}"#.into())?.cancelled, [wrong]);
    /// assert_eq!(engine.dequeue("inbox/Orders")?.unwrap().messages()[0].payload(), br#"{"net":12.50}"#);
    /// # Ok::<(), message_transform::Error>(())
    /// ```
    pub fn correct(&self, message: i64, payload: Vec<u8>) -> Result<Replayed> {
        let store = &self.inner.store;
        store.prepare_correction(message)?;
        let correction = self.correction(message, payload)?;
        let mut new = match &correction {
            Correction::Stored(output) => {
                let job = Job { envelope: output.envelope.clone(), ..Job::default() };
                Submission { outputs: spool([output.clone()])?, ..Submission::unchanged(&job, Duration::ZERO) }
            }
            Correction::Rejected(plan, resumption) => {
                let new = self.inner.run_again(plan, resumption.job.clone())?;
                let outputs = resumption.own_outputs(new.outputs.into_vec()?).map_err(Error::Invalid)?;
                Submission { outputs: spool(outputs)?, ..new }
            }
        };
        let mut replayed = store.correct(&self.actor, message, &mut new)?;
        correction.leave_out_rejection(&mut replayed.delivered);
        Ok(replayed)
    }

    /// What [`Engine::correct`] would do. It is a dry run, as [`Engine::explain`] is.
    pub fn plan_correction(&self, message: i64, payload: Vec<u8>) -> Result<ReplayPlan> {
        let Superseded { cancelled, delivered } = self.inner.store.prepare_correction(message)?;
        let mut plan = ReplayPlan { cancelled, delivered, ..ReplayPlan::default() };
        let correction = self.correction(message, payload)?;
        correction.leave_out_rejection(&mut plan.delivered);
        let outputs = match correction {
            Correction::Stored(output) => Ok(vec![output]),
            Correction::Rejected(rules, resumption) => {
                self.inner.dry_enqueue(&rules, resumption.job.clone())?.and_then(|all| resumption.own_outputs(all))
            }
        };
        match outputs {
            Ok(outputs) => plan.count(&outputs),
            Err(error) => plan.error = Some(error),
        }
        Ok(plan)
    }

    fn correction(&self, id: i64, payload: Vec<u8>) -> Result<Correction> {
        if payload.is_empty() {
            return Err(Error::Invalid("the correction is empty".to_owned()));
        }
        let payload = self.inner.within_limit(payload)?;
        let message = self.message(id)?;
        if message.summary.port.as_deref() == Some(ERROR_PORT) {
            let plan = self.inner.plan()?;
            let resumption = Resumption::of(&self.inner, &plan, &message, payload)?;
            return Ok(Correction::Rejected(plan, Box::new(resumption)));
        }
        let (port, envelope) = (message.summary.port, Arc::new(message.summary.envelope));
        Ok(Correction::Stored(Output { suffix: String::new(), port, envelope, payload }))
    }
}

impl Correction {
    /// Whoever reads the error queue is not the consumer of the correction, so that one gets nothing twice.
    fn leave_out_rejection(&self, delivered: &mut Vec<i64>) {
        if matches!(self, Self::Rejected(..)) {
            delivered.clear();
        }
    }
}

fn spool(outputs: impl IntoIterator<Item = Output>) -> Result<Spool> {
    let mut spool = Spool::default();
    for output in outputs {
        spool.push(output).map_err(|fault| Error::System { reason: fault.reason, retryable: true })?;
    }
    Ok(spool)
}
