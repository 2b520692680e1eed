//! `std.JsonToEdifact`.

use message_transform_api::prelude::*;

use super::standard::Standard;
use super::writing::{Combined, Options};

#[derive(Deserialize)]
pub(crate) struct JsonToEdifact(Options);

impl StreamTransform for JsonToEdifact {
    type State = Option<Combined>;

    fn describe() -> Description {
        let document = concat!(
            r#"{"segments":[{"tag":"UNB","elements":[["UNOC","3"],"MILL","SHOP",["250115","0900"],"7"]},"#,
            r#"{"tag":"UNH","elements":["1",["INVOIC","D","96A","UN"]]},"#,
            r#"{"tag":"FTX","elements":["AAI",null,null,"2+1"]},{"tag":"MOA","elements":[["77",37.50]]}]}"#,
        );
        let invoice = "UNB+UNOC:3+MILL+SHOP+250115:0900+7'UNH+1+INVOIC:D:96A:UN'FTX+AAI+++2?+1'MOA+77:37.50'\
                       UNT+4+1'UNZ+1+7'";
        Options::describe("Writes JSON of the shape that `std.EdifactToJson` gives as EDIFACT, with values escaped.")
            .option("una", "Writes UNA even where the delimiters and the decimal mark are the usual ones.")
            .option("encoding", "Default: what UNB declares. A character that it lacks fails.")
            .example(Example::new("{}", document).gives(invoice))
    }

    fn init(&mut self, setup: &Setup) -> TransformResult {
        self.0.init(setup, Standard::Edifact)
    }

    fn start(&self, context: &mut MessageTransformContext) -> TransformResult<Self::State> {
        Ok(self.0.start(Standard::Edifact, context))
    }

    fn transform(
        &self,
        combined: &mut Self::State,
        message: &mut Message,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        self.0.write(Standard::Edifact, combined, message, context)
    }

    fn end(&self, combined: &mut Self::State, context: &mut MessageTransformContext) -> TransformResult {
        self.0.end(Standard::Edifact, combined.take(), context)
    }
}
