//! The functions that programs can call.

/// Makes natives of closures over the input and the values of the arguments.
macro_rules! functions {
    ($($name:literal => |$input:pat_param $(, $argument:ident)*| $body:expr,)*) => {
        vec![$(Function {
            name: $name,
            arity: <[&str]>::len(&[$(stringify!($argument)),*]),
            body: super::Body::Plain(|$input: Value, values| -> Outcome {
                let [$($argument),*] = values.try_into().expect("it is called with its number of arguments");
                $body
            }),
        }),*]
    };
}

mod collections;
mod dates;
mod language;
mod numbers;
mod paths;
mod patterns;
mod strings;

pub(super) use collections::indices;
use jaq_core::load::parse::Def;

use super::interpreter::node::Node;
use super::interpreter::{Emit, Interpreter, Item, Last, Scope};
use super::value::{Outcome, Value};

/// Gives one result for the input and the values of the arguments.
pub(super) type Plain = fn(Value, Vec<Value>) -> Outcome;
/// Runs its arguments itself, and may give any number of results.
pub(super) type Generator = fn(Invocation, Value, Emit) -> Last;

pub(super) struct Function {
    pub name: &'static str,
    pub arity: usize,
    pub body: Body,
}

#[derive(Clone, Copy)]
pub(super) enum Body {
    Plain(Plain),
    Generator(Generator),
    /// The interpreter has a node for it, since it also works on paths.
    Syntax(fn(Vec<Node>) -> Node),
}

fn generator(name: &'static str, arity: usize, function: Generator) -> Function {
    Function { name, arity, body: Body::Generator(function) }
}

/// One call of a [`Generator`].
#[derive(Clone, Copy)]
pub(super) struct Invocation<'i, 'a> {
    pub interpreter: &'i Interpreter<'a>,
    pub arguments: &'a [Node],
    pub scope: &'i Scope<'a>,
}

impl Invocation<'_, '_> {
    fn eval<T: Item>(self, argument: usize, input: T, emit: Emit<T>) -> Last<T> {
        self.interpreter.eval(&self.arguments[argument], self.scope, input, emit)
    }

    fn collect<T: Item>(self, argument: usize, input: T) -> Outcome<Vec<T>> {
        self.interpreter.collect(&self.arguments[argument], self.scope, input)
    }

    fn first(self, argument: usize, input: Value) -> Last {
        self.interpreter.first(&self.arguments[argument], self.scope, input)
    }

    /// An argument that is a literal or a variable.
    fn value(self, argument: usize) -> Outcome {
        Ok(self.first(argument, Value::Null)?.unwrap_or_default())
    }
}

pub(super) fn natives() -> Vec<Function> {
    let all = [collections::all, dates::all, language::all, numbers::all, paths::all, patterns::all, strings::all];
    all.into_iter().flat_map(|all| all()).collect()
}

/// The definitions of jaq-core that ours replace, for speed or because they differ from jq's.
const REPLACED: &str = "walk empty true false not join del delpaths getpath setpath nth to_entries from_entries";

/// These come before the definitions of jaq-core, which use them.
const FIRST_DEFINITIONS: &str = r#"
def range(from; to; step):
  def checked($from; $to; $step): _range($from; $to; $step);
  checked(from | _number; to | _number; step | _number);
"#;

const DEFINITIONS: &str = r#"
def values: select(. != null);
def nulls: select(. == null);
def booleans: select(type == "boolean");
def numbers: select(type == "number");
def strings: select(type == "string");
def arrays: select(type == "array");
def objects: select(type == "object");
def iterables: select(. >= []);
def scalars: select(. < []);
def toarray: if type != "array" then [.] end;
def debug(message): (message | debug | empty), .;

def nth($index): .[$index];
def nth($index; results): if $index < 0 then error("`nth` takes no negative index") else first(skip($index; results)) end;
def add(parts): [parts] | add;
def in($container): . as $key | $container | has($key);
def inside($whole): . as $part | $whole | contains($part);
def index($part): indices($part)[0];
def rindex($part): indices($part)[-1];
def unique_by(key): group_by(key) | map(first);
def transpose: . as $rows | [range(map(length) | max // 0) as $column | $rows | map(.[$column])];
def IN(choices): . as $value | any(choices; . == $value);
def IN(candidates; choices): [choices] as $choices | any(candidates; IN($choices[]));
def INDEX(rows; key): [rows | {key: (key | tostring), value: .}] | from_entries;
def INDEX(key): INDEX(.[]; key);

def getpath($path): reduce ($path | _array)[] as $step (.; .[$step]);
def del(targets): delpaths([path(targets)]);
def walk(change):
  def visit: if . >= {} then .[] |= visit elif . >= [] then map(visit) end | change;
  visit;
def leaf_paths: paths(. < []);
def pick(wanted): reduce path_value(wanted) as [$path, $value] (null; setpath($path; $value));
def tostream:
  def events($at):
    if . < [] or length == 0 then [$at, .]
    else (key_values[] as [$key, $child] | $child | events($at + [$key])), [$at + keys_unsorted[-1:]] end;
  events([]);
def truncate_stream(events): . as $depth | null | events | select(.[0] | length > $depth) | [.[0][$depth:]] + .[1:];

def trimstr($edge): ltrimstr($edge) | rtrimstr($edge);
def @text: tostring;
def @json: tojson;
def match($pattern; $flags): _matches($pattern; $flags)[];
def match($pattern): match($pattern; null);
def test($pattern): test($pattern; null);
def capture($pattern; $flags): _captures($pattern; $flags)[];
def capture($pattern): capture($pattern; null);
def scan($pattern; $flags): match($pattern; $flags + "g") | if .captures == [] then .string else [.captures[].string] end;
def scan($pattern): scan($pattern; null);
def splits($pattern; $flags): split($pattern; $flags)[];
def splits($pattern): splits($pattern; null);
def sub($pattern; replacement; $flags): _sub($pattern; replacement; $flags);
def sub($pattern; replacement): sub($pattern; replacement; null);
def gsub($pattern; replacement; $flags): sub($pattern; replacement; $flags + "g");
def gsub($pattern; replacement): sub($pattern; replacement; "g");

def fabs: abs;
def pow10: pow(10; .);
def exp10: pow10;
def exp2: pow(2; .);
def finites: numbers | select(isinfinite or isnan | not);
def isnormal: (. == 0 or isinfinite or isnan) | not;
def have_decnum: true;
def have_literal_numbers: true;
def todateiso8601: todate;
def fromdateiso8601: fromdate;
"#;

pub(super) fn definitions() -> Vec<Def> {
    let parse = |source| jaq_core::load::parse(source, |parser| parser.defs()).expect("our definitions parse");
    let kept = jaq_core::defs().filter(|definition| REPLACED.split(' ').all(|name| name != definition.name));
    parse(FIRST_DEFINITIONS).into_iter().chain(kept).chain(parse(DEFINITIONS)).collect()
}

/// The functions that programs are meant to call. A name may repeat.
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    let all = natives()
        .into_iter()
        .map(|native| native.name)
        .chain(definitions().into_iter().map(|definition| definition.name));
    all.chain(["lookup"])
        .filter(|name| !name.starts_with(['!', '_']) && !["error_empty", "key_values", "path_value"].contains(name))
}
