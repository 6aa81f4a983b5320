//! Reading JSON without losing anything.

use gatewright::internals::model::{Json, MAX_DEPTH, from_json};
use serde::Deserialize;

fn json(text: &str) -> Json {
    from_json(text.as_bytes()).unwrap()
}

#[test]
fn order_duplicates_and_digits_survive() {
    let text = r#"{"b":18446744073709551617,"a":[18446744073709551618,-9223372036854775809,9223372036854775808,1.5],"b":"\"18446744073709551619"}"#;
    assert_eq!(json(text).to_string(), text);
    assert_eq!(json(text).duplicate_key(), Some("b"));
    assert_eq!(
        json("[1e20, 100000000000000000000]"),
        Json::Array([Json::Float(1e20), Json::BigInt("100000000000000000000".into())].into())
    );
}

#[test]
fn digits_survive_inside_a_tagged_enum() {
    #[derive(Deserialize)]
    #[serde(tag = "type")]
    enum Event {
        Result { content: Json },
    }
    let Event::Result { content } =
        from_json(br#"{"content": [123456789012345678901234567890], "type": "Result"}"#).unwrap();
    assert_eq!(content.to_string(), "[123456789012345678901234567890]");
}

#[test]
fn an_ignored_neighbour_never_lends_its_digits() {
    #[derive(Debug, Deserialize)]
    struct Call {
        args: Json,
    }
    assert!(from_json::<Call>(br#"{"x": 18446744073709551617, "args": 18446744073709551618}"#).is_err());
    let call: Call = from_json(br#"{"x": 28446744073709551617, "args": 18446744073709551618}"#).unwrap();
    assert_eq!(call.args.to_string(), "18446744073709551618");
}

#[test]
fn nesting_is_limited() {
    let nested = |depth: usize| from_json::<Json>(["[".repeat(depth), "]".repeat(depth)].concat().as_bytes());
    assert!(nested(MAX_DEPTH).is_ok());
    assert!(nested(MAX_DEPTH + 1).unwrap_err().to_string().contains("64 levels"));
    assert!(nested(1_000_000).is_err());
}

#[test]
fn a_duplicate_is_found_at_any_depth_and_however_it_is_escaped() {
    assert_eq!(json(r#"[{"x": {"a": 1, "\u0061": 2}}]"#).duplicate_key(), Some("a"));
    assert_eq!(json(r#"{"a": {"a": 1}}"#).duplicate_key(), None);
    let wide = Json::Object((0..100).map(|key| ((key % 99).to_string().into(), Json::Null)).collect());
    assert_eq!(wide.duplicate_key(), Some("0"));
}

#[test]
fn every_text_is_visited() {
    let mut texts = Vec::new();
    json(r#"{"a": ["b", 1, 2.50, true, null]}"#).for_each_text(&mut |text| texts.push(text.to_owned()));
    assert_eq!(texts, ["a", "b", "1", "2.5"]);
}
