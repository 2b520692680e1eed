//! The functions that programs can call.

/// Makes natives of closures over the input and the values of the arguments.
macro_rules! functions {
    ($($name:literal => |$input:pat_param $(, $argument:ident)*| $body:expr,)*) => {
        vec![$(super::native($name, jaq_core::native::v(<[&str]>::len(&[$(stringify!($argument)),*])), |(mut scope, input)| {
            let [$($argument),*] = super::arguments(&mut scope);
            let call = |$input: Value| -> Outcome { $body };
            jaq_core::native::bome(call(input))
        })),*]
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
use jaq_core::native::Fun;
use jaq_core::{Bind, Ctx, RunPtr, ValXs};
pub(super) use language::object;

use super::program::Interpreter;
use super::value::Value;

type Function = Fun<Interpreter>;
type Scope<'a> = Ctx<'a, Interpreter>;

fn native(name: &'static str, parameters: impl Into<Box<[Bind]>>, run: RunPtr<Interpreter>) -> Function {
    jaq_core::native::run::<Interpreter>((name, parameters.into(), run))
}

fn arguments<const N: usize>(scope: &mut Scope) -> [Value; N] {
    let mut values = std::array::from_fn(|_| scope.pop_var());
    values.reverse();
    values
}

/// The last argument, as a function from an input to its results.
fn closure<'a>(scope: &mut Scope<'a>) -> impl Fn(Value) -> ValXs<'a, Value> + use<'a> {
    let (term, scope) = scope.pop_fun();
    move |input| term.run((scope.clone(), input))
}

pub(super) fn natives() -> Vec<Function> {
    let ours = [collections::all, dates::all, language::all, numbers::all, paths::all, patterns::all, strings::all];
    ours.into_iter().flat_map(|all| all()).chain(jaq_core::funs()).collect()
}

/// The interpreter's definitions that ours replace, for speed or because they differ from jq's.
const REPLACED: &str = "walk empty true false not join del delpaths getpath setpath nth to_entries from_entries";

/// The interpreter compares a count with 0 whatever its type: `range("3")` would never end, and `limit(null; f)` would
/// give nothing. These come before its definitions, which then use them too.
const COUNT_CHECKS: &str = r#"
def _range(from; to; step): range(from; to; step);
def range(from; to; step): _range(from | _number; to | _number; step | _number);
def _limit(count; results): limit(count; results);
def limit(count; results): _limit(count | _number; results);
def _skip(count; results): skip(count; results);
def skip(count; results): _skip(count | _number; results);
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
    parse(COUNT_CHECKS).into_iter().chain(kept).chain(parse(DEFINITIONS)).collect()
}

/// The functions that programs are meant to call. A name may repeat.
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    let all =
        natives().into_iter().map(|(name, ..)| name).chain(definitions().into_iter().map(|definition| definition.name));
    all.chain(["lookup"])
        .filter(|name| !name.starts_with(['!', '_']) && !["error_empty", "key_values", "path_value"].contains(name))
}
