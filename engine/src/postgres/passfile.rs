//! Finds a password in libpq's password file, whose lines are `host:port:database:user:password`.

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// `wanted` is the host, port, database and user. As in libpq, a file that cannot be used is only a warning.
pub(super) fn look_up(file: &Path, wanted: [&str; 4]) -> Option<Vec<u8>> {
    let read = std::fs::metadata(file).and_then(|metadata| match metadata.permissions().mode() & 0o077 {
        _ if !metadata.is_file() => Err(std::io::Error::other("it is not a plain file")),
        0 => std::fs::read(file),
        _ => Err(std::io::Error::other("others may use it, so run `chmod 600` on it")),
    });
    match read {
        Ok(text) => find(&text, wanted),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => None,
        Err(error) => {
            tracing::warn!("the password file {} is ignored: {error}", file.display());
            None
        }
    }
}

fn find(text: &[u8], wanted: [&str; 4]) -> Option<Vec<u8>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut lines = text.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.starts_with(b"#"));
    lines.find_map(|mut line| {
        for wanted in wanted {
            line = match (line.strip_prefix(b"*:"), split_field(line)) {
                (Some(rest), _) => rest,
                (None, (field, rest)) => rest.filter(|_| field == wanted.as_bytes())?,
            };
        }
        Some(split_field(line).0)
    })
}

/// The first field without its escapes, and what follows its colon.
fn split_field(line: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let (mut field, mut bytes) = (Vec::new(), line.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b':' => return (field, Some(bytes.as_slice())),
            b'\\' => field.push(*bytes.next().unwrap_or(byte)),
            _ => field.push(*byte),
        }
    }
    (field, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_matches_counts() {
        let text = "\u{feff}a:1:d:u:first\r\n#b:1:d:u:comment\n\\:\\:1:*:d:u:p\\:\\\\ :x\n\\*:1:d:u:star\nb:1:d:u\n*:1:*:u:any\\";
        let password =
            |host, user| find(text.as_bytes(), [host, "1", "d", user]).map(|found| String::from_utf8(found).unwrap());
        for (host, wanted) in [("a", "first"), ("::1", "p:\\ "), ("*", "star"), ("b", "any\\"), ("#b", "any\\")] {
            assert_eq!(password(host, "u").as_deref(), Some(wanted), "{host}");
        }
        assert_eq!(password("a", "other"), None);
    }
}
