//! The jq language over exact numbers, and the classes that run it.

mod access;
mod analysis;
mod builtins;
mod characters;
mod columns;
mod compile;
pub(crate) mod filter;
mod json;
mod lint;
mod lookup;
pub(crate) mod map;
mod modules;
mod operators;
mod program;
mod rewrite;
pub(crate) mod route;
mod sources;
mod syntax;
#[cfg(test)]
mod tests;
mod value;
