//! Classes that change fields of a JSON payload in place, or of its envelope.

pub(crate) mod envelope;
pub(crate) mod mask;
pub(crate) mod number;
pub(crate) mod remove;
pub(crate) mod rename;
pub(crate) mod round;
pub(crate) mod set;
pub(crate) mod time;
