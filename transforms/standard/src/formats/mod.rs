//! Classes that read and write formats other than JSON.

mod binary;
pub(crate) mod csv;
pub(crate) mod detect;
pub(crate) mod edi;
pub(crate) mod encoding;
pub(crate) mod fixed_width;
mod lines;
pub(crate) mod recode;
pub(crate) mod records;
pub(crate) mod xlsx;
pub(crate) mod xml;

use message_transform_api::prelude::*;

use crate::errors::{VENDOR, check_size, fail};
#[cfg(test)]
use crate::testing;

/// Text from the payload, quoted and cut short for an error.
fn quoted(text: &str) -> String {
    Json::from(text.chars().take(81).collect::<String>()).brief()
}

/// The default of options that are on unless switched off.
fn yes() -> bool {
    true
}
