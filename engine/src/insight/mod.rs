//! Shows what rules would do. Nothing here stores anything or commits anything outside.

mod clashes;
mod counters;
mod dry_run;
mod explain;
mod lint;
mod misses;
mod preview;
mod proposal;

pub use preview::Preview;
