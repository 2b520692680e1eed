//! The jq language over exact numbers, and the classes that run it.

mod access;
mod analysis;
mod array;
mod builtins;
mod characters;
mod columns;
mod compile;
pub(crate) mod filter;
mod interpreter;
mod json;
mod lint;
mod lookup;
mod lower;
pub(crate) mod map;
mod modules;
mod object;
mod operators;
mod program;
mod rewrite;
pub(crate) mod route;
mod sources;
mod syntax;
#[cfg(test)]
mod tests;
mod value;
