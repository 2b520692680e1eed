//! `std.Route`.

use message_transform_api::prelude::*;

use super::program::{INPUT_OPTION, Input, Program};
use crate::pairs::Pairs;

#[derive(Deserialize)]
struct Options {
    routes: Pairs<String, String>,
    otherwise: Option<String>,
    #[serde(default)]
    all: bool,
    #[serde(default)]
    copy: bool,
    #[serde(default)]
    input: Input,
}

pub(crate) struct Route {
    routes: Vec<(String, Program)>,
    otherwise: Option<String>,
    all: bool,
    copy: bool,
    input: Input,
}

impl Configure for Route {
    fn configure(setup: &Setup) -> TransformResult<Self> {
        let Options { routes, otherwise, all, copy, input } = setup.config()?;
        let route = |(port, condition): (String, String)| {
            Program::open(setup, &format!("routes.{port}"), Some(condition), None).map(|condition| (port, condition))
        };
        let routes: Vec<_> = routes.0.into_iter().map(route).collect::<TransformResult<_>>()?;
        routes.iter().map(|(port, _)| port).chain(&otherwise).try_for_each(|port| setup.require_port(port))?;
        Ok(Self { routes, otherwise, all, copy, input })
    }
}

impl MessageTransform for Route {
    const RUNS_PROGRAM: bool = true;

    fn describe() -> Description {
        Description::new(
            "Sends a message to the first port whose jq condition holds. The rule's Ports binds each port to a queue.",
        )
        .option("routes", "Each port with its condition, tried in turn. Conditions are as in `std.Filter`.")
        .option("otherwise", "The port for a message that meets no condition. Default: it goes on in its own queue.")
        .option("all", "Sends it to every port whose condition holds. Default false.")
        .option("copy", "Sends copies, and lets the message itself go on. Default false.")
        .option("input", INPUT_OPTION)
        .example(
            Example::new("{routes: {credit: '.total < 0'}}", r#"{"total":-4.90}"#)
                .sends("credit", r#"{"total":-4.90}"#),
        )
        .example(
            Example::new("{routes: {archive: 'true'}, copy: true, input: 'none'}", "any bytes")
                .gives("any bytes")
                .sends("archive", "any bytes"),
        )
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        let subject = self.input.read(message)?;
        let mut ports = Vec::new();
        for (port, condition) in &self.routes {
            if (self.all || ports.is_empty())
                && condition.holds(&subject, context).map_err(|error| error.at(format!("route `{port}`")))?
            {
                ports.push(port);
            }
        }
        ports.extend(self.otherwise.as_ref().filter(|_| ports.is_empty()));
        let last = if self.copy { None } else { ports.pop() };
        ports.into_iter().try_for_each(|port| context.emit_to(port, message.try_clone()?))?;
        last.map_or(Ok(()), |port| context.emit_to(port, message.take()?))
    }
}
