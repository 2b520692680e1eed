//! `std.JsonToEdifact`.

use message_transform_api::prelude::*;

use super::standard::Standard;
use super::writing::Options;

#[derive(Deserialize)]
pub(crate) struct JsonToEdifact(Options);

impl MessageTransform for JsonToEdifact {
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

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        self.0.write(Standard::Edifact, message, context)
    }
}
