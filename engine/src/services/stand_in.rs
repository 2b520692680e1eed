//! Answers a service's calls in a test, or records the answers of the real service for one.

use std::sync::Arc;

use message_transform_api::{Json, abi};

use super::{Action, Link, Service};
use crate::failure::Fault;

/// Takes the place of a service. An answer is a JSON array of rows.
pub trait StandIn: Send + Sync {
    /// Whether calls go to the real service and then to `record`, rather than to `answer`.
    fn is_recording(&self) -> bool;

    /// An error fails the message for good.
    fn answer(&self, function: &str, parameters: &Json) -> Result<String, String>;

    /// Gets each answer of the real service, or its error if that fails a message for good.
    fn record(&self, function: &str, parameters: &Json, answer: Result<&str, &str>);
}

impl Service {
    /// The same functions, with their calls passed to `stand_in`.
    #[doc(hidden)]
    pub fn stand_in(self, stand_in: Arc<dyn StandIn>) -> Self {
        self.with(|spec| spec.stand_in = Some(stand_in))
    }
}

struct StandInLink {
    stand_in: Arc<dyn StandIn>,
    real: Option<Box<dyn Link>>,
    /// It hides its secrets in the errors that are recorded.
    service: Service,
}

pub(super) fn link(
    service: &Service,
    stand_in: Arc<dyn StandIn>,
    connect: impl FnOnce() -> Result<Box<dyn Link>, Fault>,
) -> Result<Box<dyn Link>, Fault> {
    let real = stand_in.is_recording().then(connect).transpose()?;
    Ok(Box::new(StandInLink { stand_in, real, service: service.clone() }))
}

impl Link for StandInLink {
    fn control(&mut self, action: Action) -> Result<(), Fault> {
        self.real.as_mut().map_or(Ok(()), |real| real.control(action))
    }

    fn call(&mut self, function: &str, parameters: &Json) -> Result<String, Fault> {
        let Some(real) = &mut self.real else {
            return self.stand_in.answer(function, parameters).map_err(Fault::failed);
        };
        let answer = real.call(function, parameters);
        match &answer {
            Ok(rows) => self.stand_in.record(function, parameters, Ok(rows)),
            Err(fault) if fault.code == abi::FAILED => {
                self.stand_in.record(function, parameters, Err(&self.service.ready()?.secrets.hide(&fault.reason)));
            }
            Err(_) => {}
        }
        answer
    }
}
