mod acknowledgements;
mod reading;
mod round_trips;
mod writing;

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
