//! Any bytes are a guide or are refused with a line, and any guide reads a transaction as JSON that its writer can judge.
#![no_main]

use message_transform::testing::Harness;
use message_transform::{Error, FailureKind};

const X12: &str = "ISA*00* *00* *ZZ*SHOP*ZZ*MILL*250115*0900*^*00501*000000007*0*T*>~GS*PO*SHOP*MILL*20250115*0900*7*X*004010~\
                   ST*850*0001~BEG*00*SA*7**20250115~REF*A>1^B*0830~N1*ST*DOCK~N3*1 QUAY~PO1*1*3*EA*.50~\
                   HL*1**S~HL*2*1*O~TDS*4085~CTT*1*3~SE*11*0001~GE*1*7~IEA*1*000000007~";
const EDIFACT: &str = "UNB+UNOC:3+SHOP+MILL+250115:0900+7'UNH+1+INVOIC:D:96A:UN'BGM+380+7'DTM+137:20250115:102'\
                       NAD+BY+4012::9'LIN+1'QTY+47:0,5'UNS+S'CNT+2:1'MOA+77:19.90'UNT+10+1'UNZ+1+7'";

libfuzzer_sys::fuzz_target!(|guide: &[u8]| {
    for (format, file) in [("X12", X12), ("Edifact", EDIFACT)] {
        let rule = |class: String, config| {
            Harness::new().link(message_transform_standard::library()).resource("g", guide).rule(&class, config)
        };
        let read = match rule(format!("std.{format}ToJson"), "{guide: 'g', warn: true}").run(file) {
            Ok(run) => run.texts().remove(0),
            Err(Error::Transform(failure)) if failure.kind == FailureKind::Unavailable => {
                assert!(failure.reason.contains("g, line "), "{failure}");
                continue;
            }
            Err(error) => panic!("{error}"),
        };
        assert!(serde_json::from_str::<serde::de::IgnoredAny>(&read).is_ok(), "{read}");
        // A panic in a class comes back as a retryable failure.
        if let Err(error) = rule(format!("std.JsonTo{format}"), "{guide: 'g'}").run(read) {
            assert!(matches!(&error, Error::Transform(failure) if !failure.is_retryable()), "{error}");
        }
    }
});
