//! Reads and replaces the files that rules read.

use axum::http::StatusCode;
use message_transform::ResourceRevision;
use message_transform_api::TransformError;

use super::prelude::*;

const MOST_NAMED: usize = 20_000;
const FILES: Content = List("resources", "Resource");

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("listResources", "GET /v1/resources", list, FILES)
            .summary("List the resource files in force.")
            .takes([Argument::flag("history", "List the kept changes instead, oldest first.")]),
        Route::new("showResource", "GET /v1/resources/{name}", show, Bytes("The file."))
            .summary("Fetch a resource file. A slash in its name is written %2F.")
            .takes([Argument::integer("revision", "As it was in this revision.")]),
        Route::new("setResource", "PUT /v1/resources/{name}", set, FILES)
            .summary("Add or replace a resource file, unless that would stop a rule. The answer lists what changed.")
            .takes([Argument::integer(
                "revision",
                "Refuse with 409 unless this is still the file's revision, or 0 for none.",
            )])
            .body(Bytes("The file.")),
        Route::new("nameSegments", "POST /v1/guides/names", name_segments, List("segments", "SegmentNames"))
            .summary("Tell what guides call the first 20,000 segments of X12 or EDIFACT, and their elements.")
            .takes([Argument::text("guide", "A resource file. One that is no guide is passed over.").repeated()])
            .body(Bytes("The interchange.")),
        Route::new("removeResource", "DELETE /v1/resources/{name}", remove, FILES)
            .summary("Remove a resource file or folder, unless that would stop a rule.")
            .takes([Argument::integer("revision", "Refuse with 409 unless this is still the file's revision.")]),
    ]
}

fn reply(files: Vec<ResourceRevision>) -> Result<Reply> {
    Reply::list("resources", files.iter().map(json::resource))
}

fn list(call: Call) -> Result<Reply> {
    reply(match call.arguments.flag("history")? {
        true => call.engine().resource_history(call.value_chain(), None),
        false => call.engine().resources(call.value_chain()),
    }?)
}

fn show(call: Call) -> Result<Reply> {
    let name: String = call.arguments.required("name")?;
    let content = call.engine().resource(call.value_chain(), &name, call.arguments.parse("revision")?)?;
    Reply::bytes("application/octet-stream", content)
}

fn set(mut call: Call) -> Result<Reply> {
    let name: String = call.arguments.required("name")?;
    let content = std::mem::take(&mut call.body);
    let Some(revision) = call.arguments.parse("revision")? else {
        return reply(call.operator().set_resource(call.value_chain(), &name, content)?);
    };
    let saved = call.operator().set_resource_at(call.value_chain(), &name, revision, content)?;
    reply(saved.ok_or_else(|| changed(&name))?)
}

fn changed(name: &str) -> Problem {
    Problem::new(StatusCode::CONFLICT, "changed", format!("the resource `{name}` has changed since it was read"))
}

fn name_segments(call: Call) -> Result<Reply> {
    let load = |name: &str| {
        call.engine()
            .resource(call.value_chain(), name, None)
            .map_err(|error| TransformError::failed(error.to_string()))
    };
    let guides: Vec<&str> = call.arguments.all("guide").collect();
    Reply::list("segments", message_transform_standard::segment_names(&call.body, &guides, &load, MOST_NAMED))
}

fn remove(call: Call) -> Result<Reply> {
    let name: String = call.arguments.required("name")?;
    // An edit in the same instant can slip through, but the history keeps that.
    if let Some(read) = call.arguments.parse::<i64>("revision")?
        && call.engine().resources(call.value_chain())?.iter().any(|file| file.name == name && file.revision != read)
    {
        return Err(changed(&name));
    }
    reply(call.operator().remove_resource(call.value_chain(), &name)?)
}
