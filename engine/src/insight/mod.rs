//! Shows what rules would do. Nothing here stores anything or commits anything outside.

mod clashes;
mod counters;
mod drafts;
mod dry_run;
mod effect;
mod explain;
mod forwarding;
mod lint;
mod misses;
mod preview;
mod proposal;

pub(crate) use clashes::clashes;
pub use forwarding::{Forwarding, Hop};
pub use preview::Preview;
pub(crate) use proposal::Proposal;
