//! `msgt serve`: the built program, on loopback.

mod access;
mod admin;
mod browser;
mod client;
mod console;
mod destinations;
mod folders;
mod limits;
mod messages;
mod outcomes;
mod recovery;
mod running;

use client::Client;
use message_transform_tests::{Server, Site};

/// A server with these settings and these packages' libraries, and a client for it.
fn serving(packages: &[&str], settings: &str) -> (Site, Server, Client) {
    let site = Site::new(packages);
    site.write("msgt.toml", settings);
    let server = Server::start(&site);
    let client = Client::of(&server);
    (site, server, client)
}

/// The names in one of the site's folders, in order.
fn names(site: &Site, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(site.path(folder)).into_iter().flatten();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}

fn read(site: &Site, file: &str) -> String {
    std::fs::read_to_string(site.path(file)).unwrap_or_default()
}

fn terminate(server: &Server) {
    assert!(crate::faults::processes::signal(server.id(), libc::SIGTERM));
}
