//! `std.JsonToX12`.

use message_transform_api::prelude::*;

use super::standard::Standard;
use super::writing::{Combined, Options};
use crate::formats::encoding;

#[derive(Deserialize)]
pub(crate) struct JsonToX12(Options);

impl StreamTransform for JsonToX12 {
    type State = Option<Combined>;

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

    fn start(&self, context: &mut MessageTransformContext) -> TransformResult<Self::State> {
        Ok(self.0.start(Standard::X12, context))
    }

    fn transform(
        &self,
        combined: &mut Self::State,
        message: &mut Message,
        context: &mut MessageTransformContext,
    ) -> TransformResult {
        self.0.write(Standard::X12, combined, message, context)
    }

    fn end(&self, combined: &mut Self::State, context: &mut MessageTransformContext) -> TransformResult {
        self.0.end(Standard::X12, combined.take(), context)
    }
}
