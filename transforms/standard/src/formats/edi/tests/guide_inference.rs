use proptest::prelude::*;

use super::*;
use crate::GuideSamples;
use crate::formats::testing::*;

fn infer(type_name: Option<&str>, files: &[String]) -> Result<String, String> {
    let mut samples = GuideSamples::new(type_name, None, None).unwrap();
    files.iter().for_each(|file| assert!(samples.add("sample", file.as_bytes()).unwrap()));
    samples.draft().map_err(|error| error.to_string())
}

#[test]
fn a_draft_has_loops_types_codes_and_doubts() {
    let first = order("BEG*00*SA*PO7**20250115~N1*ST*DOCK~N3*1 QUAY~PO1*1*3*EA*12.50~PID*F****TWINE~CTT*1~");
    let second =
        order("BEG*00*SA*PO8**20250116~MSG*AT 08>30~N1*BT*OFFICE~N1*ST*YARD~PO1*1*3*EA*0.5~PO1*2*1*FT*2~CTT*2~");
    let guide = infer(None, &[first, second]).unwrap();
    let lines: Vec<_> = guide.lines().map(|line| line.split("  #").next().unwrap().trim_end()).collect();
    for line in [
        "group PO",
        "fractions 0.5",
        "BEG beg required",
        "  03 beg03 AN 1/10 required",
        "  05 beg05 DT 8/8 required",
        "MSG msg",
        "  01 msg01 AN 1/10 required",
        "N1 n1_st required when 01=ST",
        "  N3 n3",
        "N1 n1_bt when 01=BT",
        "PO1 po1 required many",
        "  02 po102 R 1/15 required",
        "  03 po103 ID 2/2 required codes EA FT",
        "  PID pid",
        "  01 ctt01 N0 1/15 counts PO1 required",
    ] {
        assert!(lines.contains(&line), "`{line}` is not in:\n{guide}");
    }
    assert!(guide.contains("# unsure: there may be more codes"));
}

#[test]
fn a_draft_reads_its_samples_and_writes_them_again() {
    for (format, file, part) in [
        ("X12", order(SOUND_ORDER), "hash PO1 02"),
        ("X12", shipment(SOUND_SHIPMENT), "\n    HL hl_i many when 03=I"),
        ("Edifact", invoic(SOUND_INVOIC), "01.2 dtm01_2 DT format 01.3"),
    ] {
        let guide = infer(None, std::slice::from_ref(&file)).unwrap();
        assert!(guide.contains(part), "{guide}");
        let chain =
            guided(&format!("{format}ToJson"), &guide, "").rule(&format!("std.JsonTo{format}"), "{guide: 'guide'}");
        assert_eq!(chain.run(&*file).unwrap().texts(), [file]);
    }
}

#[test]
fn what_is_in_a_later_loop_does_not_split_a_segment() {
    let bodies = ["DTM*002~N1*ST~PER*IC~", "DTM*002~N1*BT~PER*IC~", "PER*BD~DTM*002~N1*ST~"];
    let guide = infer(None, &bodies.map(order)).unwrap();
    assert!(!guide.contains("_no2") && guide.contains("DTM dtm_002 required"), "{guide}");
    let guide = infer(None, &["DTM*002~PER*BD~", "PER*BD~DTM*002~"].map(order)).unwrap();
    assert_eq!(guide.matches("the samples have it in 2 places").count(), 2, "{guide}");
}

#[test]
fn a_guess_about_a_value_is_marked() {
    let body =
        "REF*ZZ*http://a.b/c~MSG*08:30~SV1*HC:99213*1.10*20250101~PO1*1*1*EA*1**VP*1.10~PO1*2*1*EA*2**VP*20250101~";
    let guide = infer(None, &[order(body).replace("*T*>", "*T*:")]).unwrap();
    for (start, is_marked) in [
        ("02 ref02 AN", true),
        ("01 msg01 AN", true),
        ("01.2 sv101_2 AN", true),
        ("02 sv102 R", true),
        ("03 sv103 DT", true),
        ("07 po107 AN", false),
    ] {
        let line = guide.lines().find(|line| line.trim_start().starts_with(start));
        assert_eq!(line.map(|line| line.contains("# unsure")), Some(is_marked), "{start} in {guide}");
    }
    let guide = infer(None, &[shipment(&SOUND_SHIPMENT.replace("S*1", "S*0"))]).unwrap();
    assert!(guide.contains("04 hl04 AN required"), "{guide}");
}

#[test]
fn samples_that_fit_no_one_guide_are_refused() {
    let mixed = [order(SOUND_ORDER), shipment(SOUND_SHIPMENT)];
    assert!(infer(None, &mixed).unwrap_err().contains("the samples have 850, 856; choose with --type"));
    assert!(infer(Some("856"), &mixed).unwrap().contains("x12 856"));
    assert!(infer(None, &[shipment("HL*1*7*S~")]).unwrap_err().contains("names no level that is open"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_samples_satisfy_their_draft(bodies in prop::collection::vec(prop::collection::vec((0..9usize, 0..11usize, 0..11usize), 1..25), 1..4)) {
        let tags = ["AAA", "BBB", "CCC", "N1", "N3", "REF", "DTM", "PO1", "CTT"];
        let values = ["", "A", "ST", "007", "1.50", "-2", "20250115", "a b", "X>Y", " A", ">"];
        let segment = |&(tag, one, other): &(usize, usize, usize)| format!("{}*{}*{}~", tags[tag], values[one], values[other]);
        let files: Vec<_> = bodies.iter().map(|body| order(&String::from_iter(body.iter().map(segment)))).collect();
        let guide = infer(None, &files).unwrap();
        prop_assert_eq!(guided("X12ToJson", &guide, "split: true").run(files.concat()).unwrap().texts().len(), files.len());
    }
}
