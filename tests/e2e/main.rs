//! End-to-end tests on real libraries, files and processes.

mod c_libraries;
mod chunked;
mod cli;
mod conformance;
mod examples;
mod faults;
mod frozen;
mod new_crate;
mod one_parse;
mod postgres;
mod rematch;
mod remittance;
mod rule_files;
mod serve;
mod services;
mod standard_library;
mod store;
