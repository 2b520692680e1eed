//! What every kind of connector must do, checked with a ledger of what was sent and what arrived.
//!
//! A new kind implements `Sender` or `Sink` for the other end of its protocol, and adds its line to the list there.

/// Makes a module for each kind, with a test of each function. The last also runs on PostgreSQL.
macro_rules! on_each_kind {
    ([$($kind:ident: $peer:ty),*], [$($remote_kind:ident: $remote_peer:ty),*], $tests:tt, $on_both:ident) => {
        $(on_each_kind!($kind, $peer, cfg(test), $tests, $on_both);)*
        $(on_each_kind!($remote_kind, $remote_peer, ignore = "needs a partner's server", $tests, $on_both);)*
    };
    ($kind:ident, $peer:ty, $attribute:meta, [$($test:ident),*], $on_both:ident) => {
        mod $kind {
            use message_transform_tests::PostgresDatabase;

            use super::*;

            $(#[test]
            #[$attribute]
            fn $test() {
                super::$test(&Trial::<$peer>::new(None));
            })*

            #[test]
            #[$attribute]
            fn $on_both() {
                super::$on_both(&Trial::<$peer>::new(None));
            }

            #[test]
            #[ignore = "needs PostgreSQL"]
            fn on_postgresql() {
                let database = PostgresDatabase::create();
                super::$on_both(&Trial::<$peer>::new(Some(database.url())));
            }
        }
    };
}

mod destinations;
mod sources;
mod streams;

use message_transform_tests::Site;

use crate::cli::eventually;

/// The other end of a connector.
pub trait Peer {
    fn new(site: &Site) -> Self;

    /// The table of a connector called `it`, for the queue `q`.
    fn table(&self) -> String;
}

struct Trial<P> {
    /// It stops before the site's folder is removed.
    peer: P,
    site: Site,
}

impl<P: Peer> Trial<P> {
    fn new(database: Option<&str>) -> Self {
        let site = Site::new(&[]);
        let peer = P::new(&site);
        site.write("msgt.toml", format!("db = '{}'\n{}name = 'it'\n", database.unwrap_or("msgt.db"), peer.table()));
        site.run(&["queues", "set", "q", "--max-attempts", "2", "--backoff", "100ms"], "");
        Self { site, peer }
    }
}

/// How often a kill test kills.
pub fn kills() -> usize {
    std::env::var("MSGT_TEST_KILLS").map_or(4, |text| text.parse().expect("a whole number"))
}

/// A long run leaves thousands for a slow peer, so the deadline starts again whenever fewer are left.
fn await_none_left(what: &str, left: impl Fn() -> usize) {
    while let before @ 1.. = left() {
        eventually(&format!("{what}, with {before} left"), || left() < before);
    }
}
