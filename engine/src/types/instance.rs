//! Lets the validator read a payload in place. A `serde_json::Value` would round its numbers, and take twenty times
//! its size.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::fmt::Write;
use std::hash::BuildHasher;
use std::rc::Rc;

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, JsonNumber, Node, NodeIdentity, Object};
use serde_json::{Number, Value};

use super::number::ExactNumber;
use crate::document::{JsonText, Members};

/// The validator collects all errors before it gives the first. After this many, it is shown no further values.
const MAX_ERRORS: usize = 10_000;

/// What the validator has met in one payload.
#[derive(Default)]
pub(super) struct Progress {
    errors: Cell<usize>,
    pub has_broken_string: Cell<bool>,
}

pub(super) struct InPlace;

impl Json for InPlace {
    type Node<'a> = Instance<'a>;
    type PreparedKey = String;
    type StringBuffer = String;

    const SORTED_MEMBERS: bool = true;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>(buffer: &mut String, key: &str, work: impl FnOnce(Instance<'_>) -> T) -> T {
        work(Instance { text: JsonText::of_string(key, buffer), progress: None })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Instance<'a> {
    pub text: JsonText<'a>,
    /// None for a key that `propertyNames` looks at.
    progress: Option<&'a Progress>,
}

impl<'a> Instance<'a> {
    pub fn new(text: JsonText<'a>, progress: &'a Progress) -> Self {
        Self { text, progress: Some(progress) }
    }

    /// The value as an error names it.
    pub fn brief(self) -> String {
        match (self.text.first_byte(), self.text.as_str()) {
            (b'{' | b'[', _) => "value".to_owned(),
            (_, long) if long.chars().nth(200).is_some() => format!("{long:.200}…"),
            (_, short) => short.to_owned(),
        }
    }

    fn is_cut_short(self) -> bool {
        self.progress.is_some_and(|progress| progress.errors.get() >= MAX_ERRORS)
    }

    fn child(self, text: JsonText<'a>) -> Option<Self> {
        (!self.is_cut_short()).then_some(Self { text, ..self })
    }

    fn of_type(self, wanted: JsonType) -> Option<Self> {
        (self.json_type() == wanted).then_some(self)
    }
}

impl<'a> Node<'a, InPlace> for Instance<'a> {
    type Object = InstanceObject<'a>;
    type Array = Self;
    type Number = Self;

    fn as_object(&self) -> Option<InstanceObject<'a>> {
        self.of_type(JsonType::Object).map(|instance| InstanceObject { instance, members: OnceCell::new() })
    }

    fn as_array(&self) -> Option<Self> {
        self.of_type(JsonType::Array)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        Some(self.of_type(JsonType::String)?.text.unquote().unwrap_or_else(|spelling| {
            self.progress.inspect(|progress| progress.has_broken_string.set(true));
            spelling.into()
        }))
    }

    fn as_number(&self) -> Option<Self> {
        self.of_type(JsonType::Number)
    }

    fn as_boolean(&self) -> Option<bool> {
        self.of_type(JsonType::Boolean).map(|instance| instance.text.first_byte() == b't')
    }

    fn is_null(&self) -> bool {
        self.json_type() == JsonType::Null
    }

    fn json_type(&self) -> JsonType {
        match self.text.first_byte() {
            b'{' => JsonType::Object,
            b'[' => JsonType::Array,
            b'"' => JsonType::String,
            b't' | b'f' => JsonType::Boolean,
            b'n' => JsonType::Null,
            _ => JsonType::Number,
        }
    }

    /// Only errors ask for this, since `comparisons` replaces the keywords that would. They get [`Instance::brief`], or
    /// null if values have been withheld and the error may be wrong.
    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(match self.progress {
            None => self.as_string().into(),
            Some(_) if self.is_cut_short() => Value::Null,
            Some(progress) => {
                progress.errors.update(|count| count + 1);
                self.brief().into()
            }
        })
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(self.text.as_str().as_ptr().addr()))
    }
}

impl JsonNumber for Instance<'_> {
    fn as_u64(&self) -> Option<u64> {
        self.text.as_str().parse().ok()
    }

    fn as_i64(&self) -> Option<i64> {
        self.text.as_str().parse().ok()
    }

    fn as_f64(&self) -> Option<f64> {
        self.text.as_str().parse().ok()
    }

    fn as_str(&self) -> Cow<'_, str> {
        self.text.as_str().into()
    }

    /// Only formats for numbers ask for this, and none is registered.
    fn to_number(&self) -> Cow<'_, Number> {
        Cow::Owned(self.text.as_str().parse().unwrap_or(Number::from(0)))
    }

    fn is_integer(&self) -> bool {
        self.is_written_as_integer() || ExactNumber::of(self.text.as_str()).is_integer()
    }
}

impl<'a> Array<'a, InPlace> for Instance<'a> {
    type Node = Self;
    type ElementsIter = Box<dyn Iterator<Item = Self> + 'a>;

    fn len(&self) -> usize {
        self.text.elements().count()
    }

    fn elements(&self) -> Self::ElementsIter {
        let array = *self;
        Box::new(self.text.elements().map_while(move |element| array.child(element)))
    }

    /// It keeps only a hash of each element, and compares those whose hashes are equal.
    fn is_unique(&self) -> bool {
        let hasher = foldhash::quality::RandomState::default();
        let forms = || self.text.elements().map(canonical);
        let mut hashes: Vec<u64> = forms().map(|form| hasher.hash_one(form)).collect();
        hashes.sort_unstable();
        hashes.chunk_by(|a, b| a == b).filter(|equal| equal.len() > 1).all(|equal| {
            let mut seen = foldhash::HashSet::default();
            forms().filter(|form| hasher.hash_one(form) == equal[0]).all(|form| seen.insert(form))
        })
    }
}

pub(super) struct InstanceObject<'a> {
    instance: Instance<'a>,
    members: OnceCell<Rc<Members<'a>>>,
}

impl<'a> InstanceObject<'a> {
    fn sorted(&self) -> &Rc<Members<'a>> {
        self.members.get_or_init(|| Rc::new(self.instance.text.members()))
    }
}

impl<'a> Object<'a, InPlace> for InstanceObject<'a> {
    type Node = Instance<'a>;
    type MemberName = Cow<'a, str>;
    type MembersIter = Box<dyn Iterator<Item = (Cow<'a, str>, Instance<'a>)> + 'a>;

    fn len(&self) -> usize {
        self.sorted().len()
    }

    fn get(&self, key: &String) -> Option<Instance<'a>> {
        self.sorted().get(key).map(|text| Instance { text, ..self.instance })
    }

    fn members(&self) -> Self::MembersIter {
        let (object, members) = (self.instance, self.sorted().clone());
        Box::new((0..members.len()).map_while(move |index| {
            let (key, value) = members.at(index);
            Some((key, object.child(value)?))
        }))
    }
}

/// A text that two values share only if JSON Schema takes them for equal.
pub(super) fn canonical(value: JsonText) -> String {
    let mut form = String::new();
    push_canonical(value, &mut form);
    form
}

fn push_canonical(value: JsonText, form: &mut String) {
    let push_string = |form: &mut String, string: &str| write!(form, "\"{}:{string}", string.len());
    let written = match value.first_byte() {
        b'{' => {
            form.push('{');
            for (key, member) in value.members().iter() {
                push_string(form, &key).expect("a string takes any text");
                push_canonical(member, form);
            }
            form.write_char('}')
        }
        b'[' => {
            form.push('[');
            value.elements().for_each(|element| push_canonical(element, form));
            form.write_char(']')
        }
        b'"' => push_string(form, &value.unquote().unwrap_or_else(Cow::from)),
        b't' | b'f' | b'n' => form.write_str(value.as_str()),
        _ => write!(form, "{},", ExactNumber::of(value.as_str())),
    };
    written.expect("a string takes any text");
}
