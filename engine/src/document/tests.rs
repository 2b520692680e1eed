use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::Step::{Each, Index, Key};
use super::*;

fn document(text: impl AsRef<[u8]>) -> Document {
    Document::new(Bytes::copy_from_slice(text.as_ref()), Limits::default())
}

fn after(text: &str, edit: impl FnOnce(&mut Tree) -> Result<(), Fault>) -> Result<String, String> {
    let mut document = document(text);
    document.tree().and_then(edit).map_err(|fault| fault.reason)?;
    Ok(String::from_utf8(document.bytes().unwrap().to_vec()).unwrap())
}

#[test]
fn untouched_text_keeps_its_spelling() {
    let edited =
        after("\u{feff}{\"z\": 12.50, \"a\": [ 1E3, \"\\u00e9\" ]}\n", |tree| tree.set(ROOT, &[Key("n")], b"0", false));
    assert_eq!(edited.unwrap(), r#"{"z":12.50,"a":[ 1E3, "\u00e9" ],"n":0}"#);
    let source = " { \"a\" : 1.50 }\n";
    assert_eq!(after(source, |tree| tree.remove(ROOT, &[Key("b")])).unwrap(), source);
}

#[test]
fn an_overridden_duplicate_cannot_leak() {
    let masked = after(r#"{"pin":1,"x":0,"p\u0069n":2}"#, |tree| tree.set(ROOT, &[Key("pin")], b"\"*\"", false));
    assert_eq!(masked.unwrap(), r#"{"x":0,"p\u0069n":"*"}"#);
    let removed = after(r#"{"a":{"pin":1},"a":{}}"#, |tree| tree.remove(ROOT, &[Key("a"), Key("pin")]));
    assert_eq!(removed.unwrap(), r#"{"a":{}}"#);
}

#[test]
fn errors_say_where() {
    let reason = |text: &str| after(text, |tree| tree.set(ROOT, &[Key("a"), Each, Key("b")], b"1", false)).unwrap_err();
    assert_eq!(reason("{\n \"é\": 01}"), "the payload is not JSON: expected `,` or `}` at line 2, column 8");
    assert_eq!(reason(r#"{"a":[{},null]}"#), "cannot set a[1].b: a[1] is null, not an object");
    assert_eq!(reason(&"[".repeat(1_000_000)), "the payload is nested deeper than the limit of 256");
    let taken = after(r#"{"a":1,"b":2}"#, |tree| tree.rename(ROOT, &[Key("a")], "b"));
    assert!(taken.unwrap_err().contains("that key is taken"));
}

#[test]
fn an_edit_cannot_pass_the_nesting_limit() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(after("{}", |tree| tree.set(ROOT, &[Key("a")], nested(255).as_bytes(), false)).is_ok());
    assert!(after("{}", |tree| tree.set(ROOT, &[Key("a")], nested(256).as_bytes(), false)).is_err());
    assert!(after("{}", |tree| tree.set(ROOT, &[Key("a"); 257], b"1", false)).is_err());
}

const KEYS: [&str; 4] = ["a", "b", "q\"é", ""];

fn values() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(json!(null)),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "[a\"\\\\\n é😀]{0,20}".prop_map(Value::from)
    ];
    scalar.prop_recursive(4, 40, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((prop::sample::select(&KEYS[..]), inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

#[derive(Clone, Debug)]
enum Edit {
    Set(Value, bool),
    Remove,
    Rename(&'static str),
}

fn edits() -> impl Strategy<Value = (Vec<Step<'static>>, Edit)> {
    let key = || prop::sample::select(&KEYS[..]);
    let step = prop_oneof![4 => key().prop_map(Key), 1 => (0..3u32).prop_map(Index), 1 => Just(Each)];
    let set = (values(), any::<bool>()).prop_map(|(value, only_missing)| Edit::Set(value, only_missing));
    (prop::collection::vec(step, 1..4), prop_oneof![set, Just(Edit::Remove), key().prop_map(Edit::Rename)])
}

/// The edit, as plainly as serde_json can do it. `None` is a refusal.
fn model(value: &mut Value, steps: &[Step], edit: &Edit) -> Option<()> {
    let Some((step, rest)) = steps.split_first() else {
        match edit {
            Edit::Set(new, false) => *value = new.clone(),
            Edit::Rename(_) => return None,
            _ => {}
        }
        return Some(());
    };
    let created = |new: &Value| {
        rest.iter().rev().try_fold(new.clone(), |inner, step| match step {
            Key(key) => Some(json!({ *key: inner })),
            Index(0) => Some(json!([inner])),
            _ => None,
        })
    };
    let creates = !rest.iter().any(|step| matches!(step, Each));
    match (value, *step, edit) {
        (Value::Object(members), Key(key), Edit::Remove) if rest.is_empty() => drop(members.remove(key)),
        (Value::Object(members), Key(key), Edit::Rename(new)) if rest.is_empty() => {
            let displaced = members.remove(key).and_then(|moved| members.insert(new.to_string(), moved));
            displaced.is_none().then_some(())?
        }
        (Value::Object(members), Key(key), _) if members.contains_key(key) => model(&mut members[key], rest, edit)?,
        (Value::Object(members), Key(key), Edit::Set(new, _)) if creates => {
            drop(members.insert(key.into(), created(new)?))
        }
        (Value::Array(all), Each, Edit::Remove) if rest.is_empty() => all.clear(),
        (Value::Array(all), Each, _) => all.iter_mut().try_for_each(|element| model(element, rest, edit))?,
        (Value::Array(all), Index(at), _) if (at as usize) < all.len() => match edit {
            Edit::Remove if rest.is_empty() => drop(all.remove(at as usize)),
            _ => model(&mut all[at as usize], rest, edit)?,
        },
        (Value::Array(all), Index(at), Edit::Set(new, _)) if creates => {
            let element = created(new).filter(|_| at as usize == all.len())?;
            all.push(element);
        }
        (Value::Object(_), Key(_), _) | (Value::Array(_), Index(_), _) => {}
        (_, _, Edit::Set(..)) => return None,
        _ => {}
    }
    Some(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn edits_agree_with_serde_json(mut wanted in values(), pretty: bool, edits in prop::collection::vec(edits(), 1..12)) {
        let mut document = document(if pretty { format!("{wanted:#}") } else { wanted.to_string() });
        for (steps, edit) in edits {
            let mut trial = document.clone();
            let mut changed = wanted.clone();
            let tree = trial.tree().unwrap();
            let result = match &edit {
                Edit::Set(value, only_missing) => tree.set(ROOT, &steps, value.to_string().as_bytes(), *only_missing),
                Edit::Remove => tree.remove(ROOT, &steps),
                Edit::Rename(key) => tree.rename(ROOT, &steps, key),
            };
            prop_assert_eq!(result.is_ok(), model(&mut changed, &steps, &edit).is_some(), "{:?}", result);
            if result.is_ok() {
                (document, wanted) = (trial, changed);
            }
            prop_assert_eq!(&serde_json::from_slice::<Value>(document.bytes().unwrap()).unwrap(), &wanted);
        }
    }

    #[test]
    fn damaged_text_is_judged_as_serde_json_judges_it(
        value in values(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"{}[]\",:\\0-.eEu \t\x01\xff"[..])), 1..3),
    ) {
        let mut text = value.to_string().into_bytes();
        for (at, byte) in damage {
            *at.get_mut(&mut text) = byte;
        }
        let valid = str::from_utf8(&text).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
        prop_assert_eq!(document(&text).tree().is_ok(), valid);
    }
}
