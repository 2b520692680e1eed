//! `std.X12ToJson`.

use message_transform_api::prelude::*;

use super::reading::Options;
use super::standard::Standard;

#[derive(Deserialize)]
pub(crate) struct X12ToJson(Options);

impl MessageTransform for X12ToJson {
    fn describe() -> Description {
        let order = "ISA*00* *00* *ZZ*SHOP*ZZ*MILL*250115*0900*U*00401*000000007*0*T*>~\n\
                     GS*PO*SHOP*MILL*20250115*0900*7*X*004010~\n\
                     ST*850*0001~PO1*1*3*EA*12.50~PID*F****TWINE~SE*4*0001~\n\
                     GE*1*7~IEA*1*000000007~";
        let document = concat!(
            r#"{"delimiters":{"element":"*","component":">","repeat":null,"segment":"~"},"segments":["#,
            r#"{"tag":"ISA","elements":["00","","00","","ZZ","SHOP","ZZ","MILL","250115","0900","U","00401","#,
            r#""000000007","0","T",">"]},"#,
            r#"{"tag":"GS","elements":["PO","SHOP","MILL","20250115","0900","7","X","004010"]},"#,
            r#"{"tag":"ST","elements":["850","0001"]},"#,
            r#"{"tag":"PO1","elements":["1","3","EA","12.50"],"segments":["#,
            r#"{"tag":"PID","elements":["F","","","","TWINE"]}]},"#,
            r#"{"tag":"SE","elements":["4","0001"]},{"tag":"GE","elements":["1","7"]},"#,
            r#"{"tag":"IEA","elements":["1","000000007"]}]}"#,
        );
        Options::describe(
            "Reads X12 as `delimiters` and `segments`. A composite is an array, and a repeat is `{\"repeat\": [...]}`. \
             If the rule binds the port `ack`, each functional group gets a 997 or 999 there.",
        )
        .option("ack", "`997` or `999`. By default a 999 answers implementations from 005010 on, such as 005010X222A1.")
        .option("ta1", "Whether the port `ack` gets a TA1. By default it does if ISA14 asks for one, or `receiver` refuses the interchange.")
        .example(Example::new("{loops: {PO1: ['PID']}}", order).gives(document))
        .example(Example::new("{}", &order.replace("SE*4*0001~", "")).fails("its trailer SE is missing"))
    }

    fn init(&mut self, setup: &Setup) -> TransformResult {
        self.0.init(setup, Standard::X12)
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        self.0.read(Standard::X12, message, context)
    }
}
