//! Recognises the binary files that people give to a reader of text by mistake.

use memchr::memmem;
use message_transform_api::prelude::*;

use super::fail;

/// A ZIP archive stores the names of its members without compression.
pub(super) fn is_xlsx(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") && memmem::find(bytes, b"xl/workbook.xml").is_some()
}

/// Fails with what the file is. No encoding would help, and a single-byte one would read it as garbage.
pub(super) fn refuse_binary(bytes: &[u8]) -> TransformResult {
    const EXPORT: &str = "save the sheet as CSV";
    // OpenDocument stores its media type without compression.
    let has = |name: &[u8]| memmem::find(bytes, name).is_some();
    let (kind, advice) = match bytes {
        [b'P', b'K', 3, 4, ..] if has(b"xl/workbook.bin") => ("an Excel workbook (xlsb)", EXPORT),
        _ if is_xlsx(bytes) => ("an Excel workbook (xlsx)", "read it with `std.XlsxToJson`"),
        [b'P', b'K', 3, 4, ..] if has(b"opendocument.spreadsheet") => ("an OpenDocument workbook (ods)", EXPORT),
        [b'P', b'K', 3, 4, ..] => ("a ZIP archive", "unpack it first"),
        [0xD0, 0xCF, 0x11, 0xE0, 0xA1, 0xB1, 0x1A, 0xE1, ..] => {
            ("an Excel workbook (xls, or one with a password) or another Office file", EXPORT)
        }
        [0x1F, 0x8B, 8, ..] => ("compressed with gzip", "put `std.Gunzip` before this rule"),
        [b'%', b'P', b'D', b'F', b'-', b'0'..=b'9', b'.', ..] => ("a PDF document", "ask the sender for its data"),
        _ => return Ok(()),
    };
    fail(format!("the payload is not text: it is {kind}; {advice}"))
}

#[cfg(test)]
mod tests {
    use crate::formats::testing::*;

    #[test]
    fn every_reader_of_text_says_what_a_binary_file_is() {
        let zip = |names: &str| [b"PK\x03\x04\x14\0\0\0\x08\0\xa3\x91", names.as_bytes()].concat();
        let files = [
            (zip("[Content_Types].xml\0xl/workbook.xml"), "an Excel workbook (xlsx); read it with `std.XlsxToJson`"),
            (zip("mimetypeapplication/vnd.oasis.opendocument.spreadsheet"), "workbook (ods)"),
            (zip("orders.csv"), "a ZIP archive"),
            (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0".to_vec(), "an Excel workbook (xls"),
            (bytes("Gzip", "{}", "sku\nA\n"), "`std.Gunzip`"),
            (b"%PDF-1.7\n".to_vec(), "a PDF document"),
        ];
        for (class, config) in [
            ("CsvToJson", "{}"),
            ("CsvToJson", "{encoding: 'windows-1252'}"),
            ("FixedWidthToJson", "{fields: [{name: 'a', width: 80}]}"),
            ("XmlToJson", "{}"),
            ("X12ToJson", "{}"),
            ("EdifactToJson", "{}"),
            ("Recode", "{from: 'windows-1252'}"),
        ] {
            let harness = rule(class, config);
            files.iter().for_each(|(file, mention)| assert_fails(&harness, file, mention));
        }
    }
}
