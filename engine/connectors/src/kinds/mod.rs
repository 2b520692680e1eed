//! The built-in kinds. Each is one module, one feature and its line in [`built_in`].

#[cfg(feature = "command")]
pub mod command;
#[cfg(feature = "folder")]
pub mod folder;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "queue")]
mod queue;
#[cfg(feature = "schedule")]
mod schedule;

use crate::Kind;

/// The kinds that the crate's features select. An application may add its own to the list.
pub fn built_in() -> Vec<Kind> {
    vec![
        #[cfg(feature = "folder")]
        folder::SOURCE,
        #[cfg(feature = "schedule")]
        schedule::SOURCE,
        #[cfg(feature = "folder")]
        folder::DESTINATION,
        #[cfg(feature = "http")]
        http::DESTINATION,
        #[cfg(feature = "command")]
        command::DESTINATION,
        #[cfg(feature = "queue")]
        queue::DESTINATION,
    ]
}
