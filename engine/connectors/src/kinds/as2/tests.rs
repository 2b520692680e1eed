use proptest::prelude::*;

use super::ber::{self, Reader};
use super::cms::{self, Content};
use super::mime::{self, Entity};

#[test]
fn a_string_in_pieces_of_indefinite_length_is_read_whole() {
    let bytes = b"\x30\x80\x24\x80\x04\x02ab\x24\x03\x04\x01c\0\0\x02\x01\x07\0\0";
    let mut inside = Reader::new(bytes).enter(ber::SEQUENCE).unwrap();
    assert_eq!(inside.any().unwrap().octets().unwrap(), b"abc");
    assert_eq!(inside.take(ber::INTEGER).unwrap().content, [7]);
    assert!(inside.is_empty());
    assert!((0..bytes.len()).all(|end| Reader::new(&bytes[..end]).any().is_err()));
    assert!(Reader::new(&b"\x30\x80".repeat(100_000)).any().is_err());
}

#[test]
fn unpacking_stops_at_the_limit_and_at_a_cut() {
    let unpack = |bytes: &[u8], limit| match cms::read(bytes)? {
        Content::Compressed(compressed) => cms::decompress(compressed, limit),
        _ => Err(ber::malformed()),
    };
    let mut packed = cms::compress(&[0; 1000]);
    assert_eq!(unpack(&packed, 1000).unwrap(), [0; 1000]);
    assert!(unpack(&packed, 999).unwrap_err().text.contains("limit"));
    *packed.last_mut().unwrap() ^= 1;
    assert!(unpack(&packed, 1000).unwrap_err().text.contains("cannot be unpacked"));
}

#[test]
fn parts_and_names_are_read_as_other_software_writes_them() {
    let entity = b"content-TYPE: Multipart/Signed;\n\tBoundary=\"a;b\"\n\npreamble\n--a;b \nX: 1\n\n--a;bc\r\n--a;b\n\n2\n--a;b--";
    assert_eq!(Entity::parse(entity).unwrap().parts().unwrap(), [&b"X: 1\n\n--a;bc\r"[..], b"\n2"]);
    assert!(Entity::parse(&entity[..entity.len() - 2]).unwrap().parts().is_err());
    for form in [
        "filename=\"Grün 1\"",
        "filename=\"=?UTF-8?B?R3LDvA==?= =?utf-8?Q?n_=31?=\"",
        "\r\nContent-Type: text/plain; name=\"Grün 1\"",
        "filename=x; filename*=ISO-8859-1'de'Gr%FCn%201",
        "filename*0*=utf-8''Gr%C3; filename*1*=%BCn; filename*2=\" 1\"",
    ] {
        let head = format!("Content-Disposition: attachment; {form}\r\n\r\n");
        assert_eq!(Entity::parse(head.as_bytes()).unwrap().file_name().unwrap(), "Grün 1");
    }
}

#[test]
fn a_bare_document_is_not_taken_for_headers() {
    for bare in [
        "ISA*00*:~GS*PO~",
        "UNA:+.? 'UNB'\r\n\r\n",
        "{\"a\":1,\r\n\r\n\"b\":2}",
        "Content-Type: text/plain\r\nISA*00*:~",
    ] {
        assert!(Entity::parse_content(bare.as_bytes()).is_err(), "{bare}");
    }
    assert_eq!(mime::unquote(r#""C:\out\\a\"b""#), r#"C:\out\a"b"#);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_name_and_payload_come_back_as_they_went(name in ".{1,40}|[ -~\r\n]{1,20}", payload in prop::collection::vec(prop::sample::select(&b"\r\n-a\0"[..]), 0..20)) {
        let part = mime::to_bytes(&mime::entity(&[("Content-Disposition", &mime::attachment(&name))], payload.clone()));
        let whole = mime::multipart("multipart/signed", &[&part]);
        let read = Entity::parse(Entity::of(&whole).parts().unwrap()[0]).unwrap();
        prop_assert_eq!((read.file_name(), read.body), (Some(name), &payload[..]));
    }

    #[test]
    fn damaged_content_gives_an_error_or_the_same_bytes(at in 0..60usize, byte: u8) {
        let mut packed = cms::compress(b"an order");
        packed[at] = byte;
        if let Ok(Content::Compressed(compressed)) = cms::read(&packed) {
            prop_assert!(cms::decompress(compressed, 100).ok().is_none_or(|content| content == b"an order"));
        }
    }
}
