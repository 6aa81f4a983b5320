//! Exact numbers, from JSON numbers and from strings.

use rust_decimal::Decimal;

use super::Cause;
use crate::model::Json;
use crate::model::text::is_digits;

const NOT_A_NUMBER: Cause = "expected a plain number, such as 1500 or 19.99";
const NOT_WHOLE: Cause = "expected a whole number";
const INEXACT: Cause = "the number needs more than 28 digits";
/// 2^53: from here on, one double stands for several integers.
const FIRST_ROUNDED: f64 = 9_007_199_254_740_992.0;

pub(super) fn read_decimal(json: &Json) -> Result<Decimal, Cause> {
    match json {
        Json::Int(number) => Ok((*number).into()),
        Json::Float(number) => parse_decimal(ryu_js::Buffer::new().format(*number)),
        Json::BigInt(digits) => parse_decimal(digits),
        Json::String(text) => parse_decimal(text),
        _ => Err(NOT_A_NUMBER),
    }
}

pub(super) fn read_int(json: &Json) -> Result<i128, Cause> {
    match json {
        Json::Int(number) => return Ok((*number).into()),
        Json::Float(number) if number.abs() >= FIRST_ROUNDED => {
            return Err("a whole number this large is exact only without a fraction or an exponent");
        }
        // Some readers take "1e3" for 1000, and others stop at the 1.
        Json::String(text) if text.contains(['e', 'E']) => return Err(NOT_WHOLE),
        _ => {}
    }
    let number = read_decimal(json).map_err(|cause| if cause == NOT_A_NUMBER { NOT_WHOLE } else { cause })?;
    if number.scale() > 0 {
        return Err(NOT_WHOLE);
    }
    let zero_led = json.as_str().is_some_and(|text| text.trim().trim_start_matches(['-', '+']).starts_with('0'));
    if zero_led && i128::from_str_radix(&number.to_string(), 8).is_ok_and(|octal| octal != number.mantissa()) {
        return Err("a leading zero makes the number octal for some readers");
    }
    Ok(number.mantissa())
}

fn parse_decimal(text: &str) -> Result<Decimal, Cause> {
    let text = text.trim();
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = digits.strip_prefix(['-', '+']).unwrap_or(digits);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let exponent: i16 = exponent.parse().map_err(|_| NOT_A_NUMBER)?;
    // Parsed by hand, because `rust_decimal` accepts `1_000` and rounds numbers that must be refused.
    if !is_digits(&[whole, fraction].concat()) {
        return Err(NOT_A_NUMBER);
    }
    let fraction = fraction.trim_end_matches('0');
    let mut units: i128 = ["0", whole, fraction].concat().parse().map_err(|_| INEXACT)?;
    if digits.starts_with('-') {
        units = -units;
    }
    let scale = i64::try_from(fraction.len()).map_err(|_| INEXACT)? - i64::from(exponent);
    let places = u32::try_from(scale.unsigned_abs()).map_err(|_| INEXACT)?;
    let number = if scale >= 0 {
        Decimal::try_from_i128_with_scale(units, places)
    } else {
        let units = 10_i128.checked_pow(places).and_then(|power| units.checked_mul(power)).ok_or(INEXACT)?;
        Decimal::try_from_i128_with_scale(units, 0)
    };
    number.map(|number| number.normalize()).map_err(|_| INEXACT)
}
