//! Records whose fields are known by their position.

mod field;
pub(crate) mod fixed_width_to_json;
pub(crate) mod json_to_fixed_width;
mod layout;
mod number;
mod reader;
mod sequence;
#[cfg(test)]
mod tests;
