//! Reads OpenSSH's file of known hosts. The library's reader knows no revocations, patterns or tabs.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use glob::Pattern;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use super::ssh::fingerprint;

fn matches(pattern: &str, name: &str) -> Option<bool> {
    let Some(hashed) = pattern.strip_prefix("|1|") else {
        let literal_brackets = Pattern::escape(&pattern.to_lowercase()).replace("[*]", "*").replace("[?]", "?");
        return Some(Pattern::new(&literal_brackets).ok()?.matches(name));
    };
    let (salt, hash) = hashed.split_once('|')?;
    let hasher = Hmac::<Sha1>::new_from_slice(&BASE64_STANDARD.decode(salt).ok()?).ok()?;
    Some(hasher.chain_update(name).verify_slice(&BASE64_STANDARD.decode(hash).ok()?).is_ok())
}

/// The fingerprints that the file has for a host, and those that are `pinned`, without any that it revokes.
pub fn trusted(file: &str, host: &str, port: u16, pinned: &[String]) -> Vec<String> {
    let name = if port == 22 { host.to_owned() } else { format!("[{host}]:{port}") };
    let is_named = |patterns: &str| {
        let any = |wanted: bool| {
            let mut own = patterns.split(',').filter(|pattern| pattern.starts_with('!') != wanted);
            own.any(|pattern| matches(pattern.trim_start_matches('!'), &name) == Some(true))
        };
        any(true) && !any(false)
    };
    let (mut trusted, mut revoked) = (pinned.to_vec(), Vec::new());
    for line in file.trim_start_matches('\u{feff}').lines() {
        let (list, key) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["@revoked", _, _, key, ..] => (&mut revoked, key),
            [patterns, _, key, ..] if !patterns.starts_with(['#', '@']) && is_named(patterns) => (&mut trusted, key),
            _ => continue,
        };
        list.extend(russh::keys::parse_public_key_base64(key).ok().as_ref().map(fingerprint));
    }
    trusted.retain(|key| !revoked.contains(key));
    trusted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_counts_for_the_hosts_that_its_line_names_unless_it_is_revoked() {
        let key = BASE64_STANDARD.encode([&b"\0\0\0\x0bssh-ed25519\0\0\0\x20"[..], &[7; 32]].concat());
        let count = |lines: &str, port| {
            trusted(&lines.replace("KEY", &format!("ssh-ed25519  {key}")), "a.example", port, &[]).len()
        };
        assert_eq!(count("\u{feff}b,A.example\tKEY note\r\n# a.example KEY", 22), 1);
        assert_eq!([22, 2222].map(|port| count("[*.example]:2222 KEY", port)), [0, 1]);
        assert_eq!(count("*,!a.* KEY\n@cert-authority * KEY", 22), 0);
        assert_eq!(count("a.example KEY\n@revoked * KEY", 22), 0);
    }
}
