mod acknowledgements;
mod exchanges;
mod guide_acknowledgements;
mod guide_inference;
mod guide_parsing;
mod guide_places;
mod guide_reading;
mod guide_writing;
mod reading;
mod round_trips;
mod writing;

use message_transform::testing::Harness;
use message_transform_api::Json;

use crate::formats::testing::{rule, statuses};

const ISA: &str =
    "ISA*00*          *00*          *ZZ*SHOP           *01*MILL           *250115*0900*U*00401*000000007*0*T*>~";
const GS: &str = "GS*PO*BUYING*SALES*20250115*0900*31*X*004010~";
const ORDER: &str = "ST*850*0001~PO1*1*3*EA*12.50~PID*F****SISAL TWINE~SE*4*0001~";
const MESSAGE: &str = "UNH+1+ORDERS:D:96A:UN'FTX+AAI+++2?+1 OK??'UNT+3+1'";

fn x12(transactions: &[&str]) -> String {
    format!("{ISA}{GS}{}GE*{}*31~IEA*1*000000007~", transactions.concat(), transactions.len())
}

fn edifact(syntax: &str, messages: &[&str]) -> String {
    format!("UNB+{syntax}+SHOP:14+MILL:ZZZ+250115:0900+7'{}UNZ+{}+7'", messages.concat(), messages.len())
}

fn latin1(text: &str) -> Vec<u8> {
    encoding_rs::mem::encode_latin1_lossy(text).into_owned()
}

fn warnings(class: &str, config: &str, input: impl AsRef<[u8]>) -> Vec<String> {
    statuses(&rule(class, config).run(input.as_ref()).unwrap())
}

fn wrapped(text: &[u8], width: usize, ending: &str) -> Vec<u8> {
    text.chunks(width).collect::<Vec<_>>().join(ending.as_bytes())
}

fn segments(document: &Json) -> &[Json] {
    let Some(Json::Array(segments)) = document.get("segments") else { return &[] };
    segments
}

/// The elements of each segment with this tag, as JSON.
fn elements(document: &Json, tag: &str) -> Vec<String> {
    let tagged = segments(document).iter().filter(|segment| segment.get("tag") == Some(&tag.into()));
    tagged.map(|segment| segment.get("elements").unwrap().to_string()).collect()
}

const ORDER_GUIDE: &str = include_str!("order.guide");
const SHIPMENT_GUIDE: &str = include_str!("shipment.guide");
const INVOIC_GUIDE: &str = include_str!("invoic.guide");

/// What `ORDER_GUIDE` allows.
const SOUND_ORDER: &str = "BEG*00*SA*007**20250115~MSG*OPENS 08>30>~N1*ST*DOCK 4~N3*1 QUAY~N1*BT*OFFICE~\
                           PO1*1*3*EA*12.50**VP*A1~PID*F****TWINE~PO1*2*1.5*FT*.3345~TDS*4085~CTT*2*18~";
const SOUND_SHIPMENT: &str = "BSN*S1*250115*0830~HL*1**S*1~HL*2*1*O*1~PRF*A~HL*3*2*I~SN1**5~HL*4*2*I~SN1**6~\
                              HL*5*1*O*0~PRF*B~CTT*5~";
const SOUND_INVOIC: &str = "BGM+380+R?:1'DTM+137:202501150830:203'NAD+BY+4012::9'LIN+1'QTY+47:0.5'MOA+203:19.90'\
                            UNS+S'CNT+2:1'MOA+77:19.90'";

/// A class with the resource `guide` as its guide, and any other options.
fn guided(class: &str, guide: &str, options: &str) -> Harness {
    rule(class, &format!("{{guide: 'guide', {options}}}")).resource("guide", guide)
}

fn transaction(type_name: &str, body: &str) -> String {
    format!("ST*{type_name}*0001~{body}SE*{}*0001~", body.matches('~').count() + 2)
}

fn order(body: &str) -> String {
    x12(&[&transaction("850", body)])
}

fn shipment(body: &str) -> String {
    x12(&[&transaction("856", body)])
}

fn invoic(body: &str) -> String {
    edifact("UNOC:3", &[&format!("UNH+1+INVOIC:D:96A:UN'{body}UNT+{}+1'", body.matches('\'').count() + 2)])
}
