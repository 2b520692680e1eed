//! Remote folders and AS2, against other people's servers. `tests/servers` has those that are written in Python.

mod as2_partner;
mod as2_receiving;
mod as2_sending;
mod aws_credentials;
mod file_servers;
mod folders;
mod logins;

pub use as2_partner::As2Partner;
pub use file_servers::{FileServer, Graph, Minio, OpenSsh, Pyftpdlib, Vsftpd};
use message_transform_tests::Site;

/// An unsigned request to loopback, which must succeed.
fn fetch(method: &str, url: &str, body: &[u8]) -> Vec<u8> {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let response = agent.run(ureq::http::Request::builder().method(method).uri(url).body(body).unwrap());
    response.unwrap().into_body().into_with_config().read_to_vec().unwrap()
}

fn encode(text: &str) -> String {
    text.bytes().map(|byte| if byte == b'/' { "/".to_owned() } else { format!("%{byte:02X}") }).collect()
}

/// Bytes that a transfer as text would change.
fn binary(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    [b"a\r\nb\nc\r", &bytes[..], b"\n"].concat()
}

/// What `connectors test` says is wrong with the only connector of the settings.
fn test_error(site: &Site) -> String {
    let ran = site.attempt(&["connectors", "test"], "");
    if ran.status == 0 { String::new() } else { ran.out + &ran.err }
}

/// The bytes of a stored message.
fn payload(site: &Site, id: &str) -> Vec<u8> {
    site.command(&["messages", "show", id, "--payload"]).output().unwrap().stdout
}
