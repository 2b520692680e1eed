//! The names of the files that we write. Text from a message or a class cannot lead out of the folder.

/// Leaves room in the usual 255 bytes for an id and a counter.
const LONGEST_PART: usize = 150;
const LONGEST_ID: usize = 60;
pub const MOST_SUBFOLDERS: usize = 8;
pub const PART_PREFIX: &str = ".msgt-";
pub const PART_SUFFIX: &str = ".part";

/// Where a file should go. Both parts may be any text: they are sanitised, and a name that is taken gains the id.
#[derive(Clone, Copy)]
pub struct Placement<'a> {
    pub subfolder: Option<&'a str>,
    pub name: Option<&'a str>,
    pub id: &'a str,
}

/// The parts of a subfolder's path.
pub fn subfolders(wanted: Option<&str>) -> impl Iterator<Item = String> {
    let parts = wanted.unwrap_or("").split(['/', '\\']).filter(|part| !matches!(*part, "" | "."));
    parts.take(MOST_SUBFOLDERS).map(harmless)
}

/// One path component that is neither hidden, `..` nor mistaken for a flag.
fn harmless(name: &str) -> String {
    let is_harmful =
        |at: usize, c: char| c.is_control() || matches!(c, '/' | '\\') || at == 0 && matches!(c, '.' | '-');
    name.char_indices()
        .map(|(at, c)| if is_harmful(at, c) { '_' } else { c })
        .take_while(within(LONGEST_PART))
        .collect()
}

fn within(mut bytes: usize) -> impl FnMut(&char) -> bool {
    move |c| bytes.checked_sub(c.len_utf8()).map(|left| bytes = left).is_some()
}

/// `po.json`, `po-5.json`, `po-5-2.json` and so on; for a message without a name, `5.msg`, `5-2.msg`.
pub fn names(wanted: Option<&str>, id: &str) -> impl Iterator<Item = String> + use<> {
    let id: String = id.chars().take_while(within(LONGEST_ID)).collect();
    let (as_wanted, stem, extension) = match wanted.filter(|wanted| !wanted.is_empty()) {
        None => (None, id, ".msg".to_owned()),
        Some(wanted) => {
            let is_extension =
                |at: &usize| *at > 0 && wanted[*at..].len() <= 16 && !wanted[*at..].contains(['/', '\\']);
            let (stem, extension) = wanted.split_at(wanted.rfind('.').filter(is_extension).unwrap_or(wanted.len()));
            let (stem, extension) = (harmless(stem), extension.replace(char::is_control, "_"));
            (Some(format!("{stem}{extension}")), format!("{stem}-{id}"), extension)
        }
    };
    let numbered = (1u64..).map(move |number| match number {
        1 => format!("{stem}{extension}"),
        _ => format!("{stem}-{number}{extension}"),
    });
    as_wanted.into_iter().chain(numbered)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(wanted: Option<&str>, count: usize) -> Vec<String> {
        names(wanted, "5.1").take(count).collect()
    }

    #[test]
    fn a_taken_name_gains_the_id_and_keeps_its_extension() {
        assert_eq!(first(Some("po.json"), 3), ["po.json", "po-5.1.json", "po-5.1-2.json"]);
        assert_eq!(first(None, 2), ["5.1.msg", "5.1-2.msg"]);
    }

    proptest::proptest! {
        #[test]
        fn any_name_becomes_one_visible_component(wanted in "[./\\\\\\x00\n aä-]{0,12}|ä{200}\\.json") {
            for name in first(Some(&wanted), 3) {
                assert!(!name.is_empty() && name.len() < 255, "{name}");
                assert!(!name.starts_with(['.', '-']) && !name.contains(['/', '\\', '\0', '\n']), "{name}");
            }
        }
    }
}
