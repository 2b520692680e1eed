//! Paths in payloads whose shape varies. XML gives an array for two children and none for one, so a path that
//! suits one document may find nothing in the next.

use message_transform_api::Segment;
use message_transform_api::prelude::*;

use crate::errors::{VENDOR, fail};

/// A path that is skipped where it finds nothing.
#[derive(Deserialize)]
#[serde(from = "Path")]
pub(crate) struct OptionalPath {
    pub path: Path,
    /// For each step, the path that leads up to it.
    parents: Vec<Path>,
}

impl From<Path> for OptionalPath {
    fn from(path: Path) -> Self {
        let steps = path.segments();
        let parents = (0..steps.len()).map(|length| steps[..length].iter().cloned().collect()).collect();
        Self { path, parents }
    }
}

impl OptionalPath {
    /// Gives the path. It first warns if the path misses values only because they have another shape.
    pub fn checked(&self, message: &mut Message) -> TransformResult<&Path> {
        for (parent, step) in self.parents.iter().zip(self.path.segments()) {
            let wanted = if matches!(step, Segment::Key(_)) { Kind::Object } else { Kind::Array };
            // This runs for every message, and one look-up is enough for most.
            if !parent.segments().contains(&Segment::Each) && message.kind(parent)? == Some(wanted) {
                continue;
            }
            for node in message.select(parent)? {
                let fault = match (step, message.kind(node)?) {
                    (Segment::Key(_), Some(Kind::Array)) => "is an array, and `[*]` reaches its elements",
                    (Segment::Key(_), _) | (_, Some(Kind::Array)) => continue,
                    _ if is_blank(message, node)? => continue,
                    _ => "is no array; `lists` makes one of a single XML element",
                };
                let text = format!("`{}` is skipped: {} {fault}", self.path, name(message, node)?);
                message.add_status(Severity::Warning, Status::new(VENDOR, "WRONG_SHAPE", text))?;
                return Ok(&self.path);
            }
        }
        Ok(&self.path)
    }
}

/// An XML name without its prefix.
pub(crate) fn local_name(name: &str) -> &str {
    name.split_once(':').map_or(name, |(_, local)| local)
}

/// Null, or what an empty XML element reads as.
fn is_blank(message: &Message, node: Node) -> TransformResult<bool> {
    Ok(match message.kind(node)? {
        Some(Kind::Null) => true,
        Some(Kind::String) => message.get_json(node)?.as_text().is_some_and(|text| text.trim().is_empty()),
        _ => false,
    })
}

fn name(message: &Message, node: Node) -> TransformResult<String> {
    message.path_of(node).map(|path| if path.is_empty() { "the payload".to_owned() } else { path })
}

/// The elements of every array at `path`. An object counts as an array of one, there and at each `[*]`. A step that
/// finds nothing fails, since records would be lost.
pub(crate) fn records(message: &Message, path: &Path) -> TransformResult<Vec<Node>> {
    let steps = path.segments();
    let mut nodes = message.select(Path::default())?;
    for step in steps.strip_suffix(&[Segment::Each]).unwrap_or(steps).iter().chain([&Segment::Each]) {
        let onward = Path::from_iter([step.clone()]);
        let mut found = Vec::new();
        for node in nodes {
            match (step, message.kind(node)?) {
                (Segment::Each, Some(Kind::Array)) => found.extend(message.select(node.at(&onward))?),
                (Segment::Each, Some(Kind::Object)) => found.push(node),
                (Segment::Each, _) => return fail(format!("{} is not an array", name(message, node)?)),
                _ => match message.select(node.at(&onward))?.pop() {
                    Some(child) => found.push(child),
                    None => return fail(format!("{} has no {onward}", name(message, node)?)),
                },
            }
        }
        nodes = found;
    }
    Ok(nodes)
}

#[cfg(test)]
mod tests {
    use crate::testing::{apply, assert_fails, rule, statuses};

    #[test]
    fn a_path_that_misses_by_shape_is_never_silent() {
        for (class, config) in [
            ("Remove", "{paths: ['PATH']}"),
            ("Rename", "{fields: {'PATH': 'b'}}"),
            ("Round", "{paths: ['PATH'], places: 2}"),
            ("Time", "{paths: ['PATH']}"),
            ("Lookup", "{paths: ['PATH'], table: {}, into: 'b'}"),
        ] {
            let warnings = |path, input| statuses(&rule(class, &config.replace("PATH", path)).run(input).unwrap());
            assert_eq!(
                warnings("[*].line[*].a", r#"[{"line":[]},{"line":{"a":1}}]"#),
                ["`[*].line[*].a` is skipped: [1].line is no array; `lists` makes one of a single XML element"]
            );
            assert_eq!(
                warnings("a", r#"[{"a":1}]"#),
                ["`a` is skipped: the payload is an array, and `[*]` reaches its elements"]
            );
            assert_eq!(warnings("[*].line[*].a", r#"[{"line":""},{"line":null},{"line":[{},1]},{}]"#), [""; 0]);
        }
    }

    #[test]
    fn no_record_is_lost_to_the_shape_of_its_parent() {
        let input = r#"{"po":[{"line":[{"n":1},{"n":2}]},{"line":{"n":3}},{"line":[]}]}"#;
        for path in ["po[*].line", "po[*].line[*]"] {
            let (csv, split) = (format!("{{rows: '{path}'}}"), format!("{{path: '{path}'}}"));
            assert_eq!(apply("JsonToCsv", &csv, input), "n\n1\n2\n3\n");
            assert_eq!(apply("Split", &split, r#"{"po":{"line":[1,2]}}"#), "1\n2");
            assert_eq!(apply("Split", &split, r#"{"po":[]}"#), "");
            for chain in [rule("JsonToCsv", &csv), rule("Split", &split)] {
                assert_fails(&chain, r#"{"po":[{"line":[{}]},{"Line":[{}]}]}"#, "po[1] has no line");
            }
        }
    }
}
