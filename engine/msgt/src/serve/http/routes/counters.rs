//! Lists and sets control numbers.

use super::prelude::*;

const SET: [Argument; 3] = [
    Argument::text("name", "The counter, which is created if need be.").required(),
    Argument::integer("last", "The counter goes on after this number.").required(),
    Argument::flag("force", "Also go back, although numbers are then given twice."),
];

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("listCounters", "GET /v1/counters", list, List("counters", "Counter"))
            .summary("List the counters, each with the last number that it gave."),
        Route::new("setCounter", "POST /v1/counters/set", set, Json("Counter"))
            .summary("Have a counter go on after a number.")
            .takes(SET),
    ]
}

fn list(call: Call) -> Result<Reply> {
    let mut counters = call.engine().counters()?;
    counters.retain(|(value_chain, _), _| call.reaches(*value_chain));
    Reply::list("counters", json::counters(counters))
}

fn set(call: Call) -> Result<Reply> {
    let name: String = call.arguments.required("name")?;
    let last = call.arguments.required("last")?;
    call.engine().set_counter(call.value_chain(), &name, last, call.arguments.flag("force")?)?;
    Reply::json(json::counters([((call.value_chain(), name), last)].into()).next())
}
