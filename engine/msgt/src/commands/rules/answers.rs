//! The answers that cases give in the place of services.

use std::sync::Arc;

use message_transform::StandIn;
use message_transform_api::Json;
use parking_lot::Mutex;
use serde::Deserialize;
use toml_edit::{Array, InlineTable, Value};

use crate::print::output::brief;

/// JSON is written as text, so that numbers keep their spelling.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(try_from = "String")]
struct JsonText(Json);

impl TryFrom<String> for JsonText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Json::from_json5(&text).map(Self).map_err(|error| format!("it is {error}"))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AnswerTable {
    service: String,
    function: String,
    parameters: Option<JsonText>,
    rows: Option<JsonText>,
    error: Option<String>,
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(try_from = "AnswerTable")]
pub struct Answer {
    service: String,
    function: String,
    /// A call must have each of these, and may have more.
    parameters: Vec<(String, Json)>,
    result: Result<Json, String>,
}

impl TryFrom<AnswerTable> for Answer {
    type Error = &'static str;

    fn try_from(AnswerTable { service, function, parameters, rows, error }: AnswerTable) -> Result<Self, Self::Error> {
        let parameters = match parameters {
            None => Vec::new(),
            Some(JsonText(Json::Object(members))) => members,
            Some(_) => return Err("`parameters` must be a JSON object"),
        };
        let result = match (rows, error) {
            (Some(JsonText(rows @ Json::Array(_))), None) => Ok(rows),
            (None, Some(error)) => Err(error),
            _ => return Err("an answer needs either `rows`, a JSON array, or `error`"),
        };
        Ok(Self { service, function, parameters, result })
    }
}

/// Answers as a list with one a line.
pub fn to_toml(answers: &[Answer]) -> Value {
    let mut list = Array::new();
    for Answer { service, function, parameters, result } in answers {
        let parameters = Json::Object(parameters.clone()).to_string();
        let result = result.as_ref().map_or_else(|error| ("error", error.clone()), |rows| ("rows", rows.to_string()));
        let members =
            [("service", service.clone()), ("function", function.clone()), ("parameters", parameters), result];
        list.push_formatted(Value::from(InlineTable::from_iter(members)).decorated("\n  ", ""));
    }
    list.set_trailing("\n");
    list.set_trailing_comma(true);
    list.into()
}

/// The calls of one case.
#[derive(Default)]
pub struct Calls {
    is_live: bool,
    /// The case's answers and then the file's, each with whether it has been given.
    answers: [Vec<(Answer, bool)>; 2],
    /// What the real services answered.
    pub recorded: Vec<Answer>,
    /// The first call for which there was no answer.
    pub unanswered: Option<String>,
}

/// Stands in for all services, with the answers of the case that is running.
#[derive(Clone, Default)]
pub struct Answering(Arc<Mutex<Calls>>);

impl Answering {
    pub fn start(&self, is_live: bool, own: &[Answer], shared: &[Answer]) {
        let answers = [own, shared].map(|answers| answers.iter().map(|answer| (answer.clone(), false)).collect());
        *self.0.lock() = Calls { is_live, answers, ..Calls::default() };
    }

    pub fn finish(&self) -> Calls {
        std::mem::take(&mut self.0.lock())
    }

    pub fn service(&self, name: &str) -> Arc<dyn StandIn> {
        Arc::new(NamedService { name: name.to_owned(), calls: self.0.clone() })
    }
}

struct NamedService {
    name: String,
    calls: Arc<Mutex<Calls>>,
}

impl StandIn for NamedService {
    fn is_recording(&self) -> bool {
        self.calls.lock().is_live
    }

    /// Answers that fit the same call are given in turn, and the last of them from then on.
    fn answer(&self, function: &str, parameters: &Json) -> Result<String, String> {
        let fits = |answer: &Answer| {
            (answer.service == self.name && answer.function == function)
                && answer.parameters.iter().all(|(name, value)| parameters.get(name) == Some(value))
        };
        let mut calls = self.calls.lock();
        for answers in &mut calls.answers {
            let first = answers.iter().position(|(answer, is_given)| !is_given && fits(answer));
            if let Some(at) = first.or_else(|| answers.iter().rposition(|(answer, _)| fits(answer))) {
                answers[at].1 = true;
                return answers[at].0.result.as_ref().map(Json::to_string).map_err(Clone::clone);
            }
        }
        let call = format!("`{function}` of the service `{}` with {}", self.name, brief(&parameters.to_string(), 500));
        calls.unanswered.get_or_insert(call);
        Err("the case gives no answer to this call".to_owned())
    }

    fn record(&self, function: &str, parameters: &Json, answer: Result<&str, &str>) {
        let parameters = if let Json::Object(members) = parameters { members.clone() } else { Vec::new() };
        let result = answer
            .map_err(str::to_owned)
            .and_then(|rows| rows.parse().map_err(|error| format!("the answer is {error}")));
        self.calls.lock().recorded.push(Answer {
            service: self.name.clone(),
            function: function.into(),
            parameters,
            result,
        });
    }
}
