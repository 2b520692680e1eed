//! The logic of a watched folder and of a drop folder, whatever holds the files.
//!
//! [`watcher`] selects, settles and orders the files of any [`Inbox`](watcher::Inbox). The local folder is one. [`remote`]
//! makes one, and a destination, of any protocol that implements its small trait.

pub mod names;
#[cfg(feature = "remote")]
pub mod remote;
pub mod selection;
pub mod watcher;
