//! Ways to fail a message for good.

use message_transform_api::prelude::*;

/// The vendor of the statuses that these classes attach.
pub(crate) const VENDOR: &str = "std";
/// The engine keeps 4,000 characters of a failure's reason.
const MAX_REASON: usize = 3900;

pub(crate) fn fail<T>(reason: impl Into<String>) -> TransformResult<T> {
    Err(TransformError::failed(reason))
}

/// Fails with as many violations as a reason can hold, and logs the rest.
pub(crate) fn fail_with_all(
    violations: impl ExactSizeIterator<Item = String>,
    context: &mut MessageTransformContext,
) -> TransformResult {
    let mut rest = violations.peekable();
    let mut reason = rest.next().unwrap_or_default();
    while let Some(next) = rest.next_if(|next| reason.len() + next.len() < MAX_REASON) {
        reason.extend(["; ", &next]);
    }
    if rest.len() > 0 {
        reason += &format!("; and {} more, which are logged", rest.len());
    }
    rest.for_each(|violation| context.log(Level::Error, violation));
    fail(reason)
}

/// Stops output that outgrows its input before it is all in memory.
pub(crate) fn check_size(size: usize, limit: usize) -> TransformResult {
    if size > limit { fail(format!("the result is over the payload limit of {limit} bytes")) } else { Ok(()) }
}

/// Puts the path of `node` before the reason, unless that is the whole document.
pub(crate) fn blame(message: &Message, node: Node, error: TransformError) -> TransformError {
    match message.path_of(node) {
        Ok(path) if !path.is_empty() => error.at(path),
        _ => error,
    }
}

/// Refuses `[*]` in an option that names one value.
pub(crate) fn require_single(option: &str, path: &Path) -> TransformResult {
    if path.segments().contains(&message_transform_api::Segment::Each) {
        return fail(format!("{option}: `{path}` may find several values; leave out `[*]`"));
    }
    Ok(())
}
