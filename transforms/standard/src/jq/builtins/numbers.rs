//! Functions of numbers.

use message_transform_api::{Json, Rounding};

use super::Function;
use crate::jq::value::{Outcome, Stop, Value, calculated};
use crate::number::Num;
use crate::number::notation::Notation;

fn round(value: &Value, places: &Value, mode: Rounding) -> Outcome {
    let count = u32::try_from(places.int()?).or_else(|_| places.is_not("a number of places"))?;
    calculated(value.number()?.round(count, mode))
}

fn whole(value: Value, mode: Rounding) -> Outcome {
    match value.number()? {
        Num::Int(_) => Ok(value),
        number => calculated(number.round(0, mode)),
    }
}

fn float(value: &Value) -> Outcome<f64> {
    Ok(value.number()?.to_float())
}

fn notation(options: &Value) -> Outcome<Notation> {
    if !matches!(options, Value::Object(_)) {
        return options.is_not(r#"a notation, such as {decimal: ",", grouping: "."}"#);
    }
    options.to_string().parse::<Json>().map_err(Stop::because)?.to_options().map_err(Stop::because)
}

pub(super) fn all() -> Vec<Function> {
    functions! {
        "tonumber" => |value| match &value {
            Value::Text(text) => calculated(Num::from_text(text)),
            _ => value.number().cloned().map(Value::Number),
        },
        "tonumber" => |value, options| match (&value, notation(&options)?) {
            (Value::Text(text), notation) => calculated(notation.read(text)),
            _ => value.number().cloned().map(Value::Number),
        },
        "tostring" => |value, options| notation(&options)?.write(value.number()?).map(Value::from).map_err(Stop::because),
        "abs" => |value| calculated(value.number()?.abs()),
        "floor" => |value| whole(value, Rounding::Floor),
        "ceil" => |value| whole(value, Rounding::Ceiling),
        "trunc" => |value| whole(value, Rounding::Down),
        "round" => |value| whole(value, Rounding::HalfUp),
        "round" => |value, places| round(&value, &places, Rounding::HalfUp),
        "round" => |value, places, mode| round(&value, &places, Json::from(mode.text()?).to().map_err(Stop::because)?),
        "pow" => |_, base, exponent| calculated(base.number()?.power(exponent.number()?)),
        "nan" => |_| Ok(f64::NAN.into()),
        "infinite" => |_| Ok(f64::INFINITY.into()),
        "isnan" => |value| Ok(matches!(value.number()?, Num::NotFinite(float) if float.is_nan()).into()),
        "isinfinite" => |value| Ok(matches!(value.number()?, Num::NotFinite(float) if float.is_infinite()).into()),
        "sqrt" => |value| Ok(float(&value)?.sqrt().into()),
        "cbrt" => |value| Ok(float(&value)?.cbrt().into()),
        "exp" => |value| Ok(float(&value)?.exp().into()),
        "log" => |value| Ok(float(&value)?.ln().into()),
        "log2" => |value| Ok(float(&value)?.log2().into()),
        "log10" => |value| Ok(float(&value)?.log10().into()),
        "sin" => |value| Ok(float(&value)?.sin().into()),
        "cos" => |value| Ok(float(&value)?.cos().into()),
        "tan" => |value| Ok(float(&value)?.tan().into()),
        "asin" => |value| Ok(float(&value)?.asin().into()),
        "acos" => |value| Ok(float(&value)?.acos().into()),
        "atan" => |value| Ok(float(&value)?.atan().into()),
        "atan2" => |_, y, x| Ok(float(&y)?.atan2(float(&x)?).into()),
    }
}
