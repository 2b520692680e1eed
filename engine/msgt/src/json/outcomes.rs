//! How far some messages have got, as a wait reports it.

use message_transform::{Engine, MessageFilter, Result, State};
use serde::Serialize;

#[derive(Serialize)]
pub struct Outcomes {
    pub done: u64,
    pub failed: u64,
    pub unfinished: u64,
}

impl Outcomes {
    pub fn count(engine: &Engine, mut filter: MessageFilter) -> Result<Self> {
        let all = engine.count_messages(&filter)?;
        let mut in_state = |state| {
            filter.state = Some(state);
            engine.count_messages(&filter)
        };
        let (done, failed) = (in_state(State::Done)?, in_state(State::Failed)?);
        Ok(Self { done, failed, unfinished: all.saturating_sub(done + failed) })
    }
}
