//! `std.EdifactToJson`.

use message_transform_api::prelude::*;

use super::reading::Options;
use super::standard::Standard;

#[derive(Deserialize)]
pub(crate) struct EdifactToJson(Options);

impl MessageTransform for EdifactToJson {
    fn describe() -> Description {
        let order = "UNB+UNOC:3+SHOP+MILL+250115:0900+7'UNH+1+ORDERS:D:96A:UN'FTX+AAI+++2?+1'UNT+3+1'UNZ+1+7'";
        let document = concat!(
            r#"{"delimiters":{"element":"+","component":":","repeat":null,"segment":"'","release":"?","decimal":"."},"#,
            r#""segments":[{"tag":"UNB","elements":[["UNOC","3"],"SHOP","MILL",["250115","0900"],"7"]},"#,
            r#"{"tag":"UNH","elements":["1",["ORDERS","D","96A","UN"]]},"#,
            r#"{"tag":"FTX","elements":["AAI","","","2+1"]},"#,
            r#"{"tag":"UNT","elements":["3","1"]},{"tag":"UNZ","elements":["1","7"]}]}"#,
        );
        Options::describe(
            "Reads EDIFACT as `delimiters` and `segments`. A composite is an array, and a repeat is \
             `{\"repeat\": [...]}`. If the rule binds the port `ack`, each interchange gets a CONTRL there.",
        )
        .example(Example::new("{}", order).gives(document))
        .example(Example::new("{strict: true}", &order.replace("UNT+3", "UNT+9")).fails("but should be 3"))
    }

    fn init(&mut self, setup: &Setup) -> TransformResult {
        self.0.init(setup, Standard::Edifact)
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        self.0.read(Standard::Edifact, message, context)
    }
}
