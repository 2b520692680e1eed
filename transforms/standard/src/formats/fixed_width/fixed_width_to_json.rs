//! `std.FixedWidthToJson`.

use message_transform_api::prelude::*;

use super::layout::Layout;
use super::reader;
use crate::formats::encoding;
use crate::formats::records::Records;

#[derive(Deserialize)]
pub(crate) struct FixedWidthToJson(Layout);

impl MessageTransform for FixedWidthToJson {
    fn describe() -> Description {
        let with_trailer = "{records: [\
            {type: 'detail', code: 'D', fields: [{name: 'sku', width: 4}]}, \
            {type: 'trailer', code: 'T', fields: [{name: 'lines', width: 3, count: 'detail'}]}]}";
        Layout::describe("Reads fixed-width records as an array of objects, or as a message for each.")
            .option("skip_rows", "How many lines to pass over first.")
            .option("split", "Gives a message for each record. One that cannot be read goes to the `error` port.")
            .option("encoding", encoding::READ_OPTION)
            .example(
                Example::new(
                    "{fields: [{name: 'sku', width: 5}, {name: 'net', width: 6, decimals: 2}]}",
                    "007  001250\n",
                )
                .gives(r#"[{"sku":"007","net":12.50}]"#),
            )
            .example(
                Example::new(with_trailer, "DA1\nT001\n")
                    .gives(r#"[{"record":"detail","sku":"A1"},{"record":"trailer","lines":1}]"#),
            )
            .example(Example::new(with_trailer, "DA1\nT002\n").fails("it says 2, but the count of `detail` is 1"))
    }

    fn init(&mut self, _: &Setup) -> TransformResult {
        self.0.prepare()
    }

    fn transform(&self, message: &mut Message, context: &mut MessageTransformContext) -> TransformResult {
        Records::read(message, context, self.0.split, |bytes, records| reader::read(&self.0, bytes, records))
    }
}
