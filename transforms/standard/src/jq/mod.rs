//! The jq language over exact numbers, and the classes that run it.

mod access;
mod analysis;
mod builtins;
mod characters;
mod compile;
pub(crate) mod filter;
mod json;
mod lint;
pub(crate) mod map;
mod operators;
mod program;
mod rewrite;
pub(crate) mod route;
mod syntax;
#[cfg(test)]
mod tests;
mod value;
