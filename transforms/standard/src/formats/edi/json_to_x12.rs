//! `std.JsonToX12`.

use message_transform_api::prelude::*;

use super::standard::Standard;
use super::writing::Options;
use crate::formats::encoding;

#[derive(Deserialize)]
pub(crate) struct JsonToX12(Options);

impl MessageTransform for JsonToX12 {
    fn describe() -> Description {
        let document = concat!(
            r#"{"segments":[{"tag":"ISA","elements":["00","","00","","ZZ","MILL","ZZ","SHOP","250115","0900","U","#,
            r#""00401",7,"0","T",">"]},"#,
            r#"{"tag":"GS","elements":["IN","MILL","SHOP","20250115","0900",7,"X","004010"]},"#,
            r#"{"tag":"ST","elements":["810","0001"]},{"tag":"IT1","elements":[1,3,"EA",12.50]}]}"#,
        );
        let invoice = "ISA*00*          *00*          *ZZ*MILL           *ZZ*SHOP           \
                       *250115*0900*U*00401*000000007*0*T*>~\n\
                       GS*IN*MILL*SHOP*20250115*0900*7*X*004010~\nST*810*0001~\nIT1*1*3*EA*12.50~\nSE*3*0001~\n\
                       GE*1*7~\nIEA*1*000000007~\n";
        Options::describe("Writes JSON of the shape that `std.X12ToJson` gives as X12, with ISA padded.")
            .option("encoding", encoding::WRITE_OPTION)
            .example(Example::new("{line_ending: 'lf'}", document).gives(invoice))
            .example(
                Example::new("{}", r#"{"segments":[{"tag":"MSG","elements":["2*4"]}]}"#)
                    .fails("holds the delimiter '*'"),
            )
    }

    fn init(&mut self, setup: &Setup) -> TransformResult {
        self.0.init(setup, Standard::X12)
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        self.0.write(Standard::X12, message, context)
    }
}
