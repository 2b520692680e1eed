//! `std.Route`.

use message_transform_api::prelude::*;

use super::program::{INPUT_OPTION, Input, Program};
use crate::pairs::Pairs;

#[derive(Deserialize)]
pub(crate) struct Route {
    routes: Pairs<String, Program>,
    otherwise: Option<String>,
    #[serde(default)]
    all: bool,
    #[serde(default)]
    copy: bool,
    #[serde(default)]
    input: Input,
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

    fn init(&mut self, setup: &Setup) -> TransformResult {
        self.routes.0.iter().map(|(port, _)| port).chain(&self.otherwise).try_for_each(|port| setup.require_port(port))
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        let subject = self.input.read(message)?;
        let mut ports = Vec::new();
        for (port, condition) in &self.routes.0 {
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
