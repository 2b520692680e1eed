//! The built-in kinds. Each is one module, one feature and one line in the list below.

#[cfg(feature = "as2")]
mod as2;
#[cfg(feature = "command")]
pub mod command;
#[cfg(feature = "folder")]
pub mod folder;
#[cfg(feature = "ftp")]
mod ftp;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(any(feature = "kafka", test))]
pub(crate) mod kafka_options;
#[cfg(feature = "queue")]
pub(crate) mod queue;
#[cfg(feature = "s3")]
mod s3;
#[cfg(feature = "schedule")]
mod schedule;
#[cfg(feature = "serial")]
mod serial;
#[cfg(feature = "service")]
mod service;
#[cfg(feature = "sftp")]
mod sftp;
#[cfg(feature = "sharepoint")]
mod sharepoint;
#[cfg(feature = "sqs")]
mod sqs;
#[cfg(feature = "tcp")]
mod tcp;
#[cfg(feature = "websocket")]
mod websocket;

use crate::Kind;

/// Takes each kind's name, which is also its feature, and its directions.
macro_rules! list {
    ($($name:literal => [$($kind:expr),+],)+) => {
        /// The kinds that the crate's features select. An application may add its own to the list.
        pub fn built_in() -> Vec<Kind> {
            vec![$($(#[cfg(feature = $name)] $kind,)+)+]
        }

        /// The kinds that this build lacks.
        pub(crate) const LEFT_OUT: &[&str] = &[$(#[cfg(not(feature = $name))] $name,)+];
    };
}

list! {
    "folder" => [folder::SOURCE, folder::DESTINATION],
    "schedule" => [schedule::SOURCE],
    "http" => [http::DESTINATION],
    "command" => [command::DESTINATION],
    "queue" => [queue::DESTINATION],
    "sftp" => [sftp::SOURCE, sftp::DESTINATION],
    "ftp" => [ftp::SOURCE, ftp::DESTINATION],
    "s3" => [s3::SOURCE, s3::DESTINATION],
    "sharepoint" => [sharepoint::SOURCE, sharepoint::DESTINATION],
    "as2" => [as2::SOURCE, as2::DESTINATION],
    "kafka" => [kafka::SOURCE, kafka::DESTINATION],
    "sqs" => [sqs::SOURCE, sqs::DESTINATION],
    "tcp" => [tcp::SOURCE, tcp::DESTINATION],
    "websocket" => [websocket::SOURCE, websocket::DESTINATION],
    "serial" => [serial::SOURCE, serial::DESTINATION],
    "service" => [service::SOURCE, service::DESTINATION],
}

#[cfg(test)]
mod tests {
    use toml::{Table, Value};

    #[test]
    fn the_program_can_be_built_with_each_kind() {
        let manifest = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../msgt/Cargo.toml"));
        let manifest: Table = manifest.unwrap().parse().unwrap();
        let has = |list: Option<&Value>, item: &str| {
            list.and_then(Value::as_array).is_some_and(|it| it.contains(&item.into()))
        };
        let always = manifest["dependencies"][env!("CARGO_PKG_NAME")].get("features");
        for name in super::built_in().iter().map(|kind| kind.name).chain(super::LEFT_OUT.iter().copied()) {
            let forwarded = format!("{}/{name}", env!("CARGO_PKG_NAME"));
            assert!(
                has(always, name) || has(manifest["features"].get(name), &forwarded),
                "msgt needs `{name} = [\"{forwarded}\"]`"
            );
        }
    }
}
