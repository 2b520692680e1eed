//! The store's conformance suite: every promise of the queue, on SQLite and on PostgreSQL, with a controlled clock.

/// Makes two tests of each function that takes a [`Fixture`].
macro_rules! on_each_store {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test]
            fn $test() {
                crate::store::Fixture::on_sqlite().run(super::$test);
            })*
        }

        mod postgresql {
            $(#[test]
            #[ignore = "needs PostgreSQL"]
            fn $test() {
                crate::store::Fixture::on_postgresql().run(super::$test);
            })*
        }
    };
}

mod batches;
mod compression;
mod concurrency;
mod connectors;
mod corrections;
mod deployments;
mod dry_runs;
mod exchanges;
mod fixture;
mod leases;
mod model;
mod order;
mod outcomes;
mod ports;
mod rematch;
mod remedies;
mod replay;
mod resources;
mod retention;
mod rules;
mod script;
mod search;
mod sqlite_files;
mod stages;

use fixture::{Fixture, seconds, texts};
