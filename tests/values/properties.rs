//! Seeded properties over spellings made of awkward pieces.

use std::net::Ipv4Addr;

use gatewright::internals::model::{Json, Quantity, Truth, from_json};
use gatewright::internals::value::{Pattern, PatternKind, Type};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::{type_of, value};

const PIECES: &[&str] = &[
    "a", "b", "A", "é", "1", "0", ".", "..", "/", "/", "\\", "*", "**", "@", ":", "-", "+", " ", "~", "%2f", "%2e",
    "?", ";", "a.test", "b.a.test", "@a.test", "https://", "file://", "C:/", "10.0.0.1", "/8", "$x", "'", "--", "xn--",
];

fn spelling() -> impl Strategy<Value = String> {
    prop::collection::vec(select(PIECES), 1..6).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_canonical_spelling_reads_back(text in spelling()) {
        for ty in [Type::Int, Type::Decimal, Type::Email, Type::Host, Type::Url, Type::Path, Type::Account, Type::Command] {
            if let Ok(first) = ty.parse(&text) {
                let again = ty.parse(&first.to_string()).map(|again| again.key());
                prop_assert_eq!(again, Ok(first.key()), "{}", ty);
                prop_assert_eq!(ty.read(&first.to_json()).map(|again| again.key()), Ok(first.key()));
            }
        }
    }

    #[test]
    fn a_pattern_is_the_best_of_its_items(items in prop::collection::vec(spelling(), 4), text in spelling()) {
        for kind in PatternKind::ALL.into_iter().filter(|kind| *kind != PatternKind::Regex && !text.contains(';')) {
            let Ok(value) = type_of(kind).parse(&text) else { continue };
            let single = |item: &String| Pattern::new(kind, &[item]).ok();
            let good: Vec<&String> = items.iter().chain([&text]).filter(|item| single(item).is_some()).collect();
            let whole = Pattern::new(kind, &good).unwrap();
            for quantity in [Quantity::All, Quantity::Any] {
                let best = Truth::any(good.iter().map(|item| single(item).unwrap().matches(&value, quantity)));
                prop_assert_eq!(whole.matches(&value, quantity), best, "{:?}", kind);
            }
            prop_assert!(whole.matches(&value, Quantity::All) <= whole.matches(&value, Quantity::Any), "{:?}", kind);
        }
    }

    #[test]
    fn a_regex_matches_as_its_anchored_form_does(
        pieces in prop::collection::vec(select(&["a", "b", "ab", "é", "|", "*", "+?", "?", "(a|ab)", ".", r"\b", "$", "^"][..]), 1..6),
        text in "[abé ]{0,4}",
    ) {
        let item = pieces.concat();
        if let Ok(search) = regex::Regex::new(&item) {
            let (ours, whole) = (Pattern::new(PatternKind::Regex, &[&item]).unwrap(), format!(r"\A(?:{item})\z"));
            let expected = Truth::from(regex::Regex::new(&whole).unwrap().is_match(&text));
            prop_assert_eq!(ours.matches(&value(&Type::Text, &text), Quantity::All), expected);
            prop_assert_eq!(ours.found_in(&text), search.is_match(&text));
        }
    }

    #[test]
    fn a_range_holds_an_address_however_it_is_spelled(bits: u32, length in 0..=32_u32) {
        let [a, b, c, d] = bits.to_be_bytes();
        let range = format!("{}/{length}", Ipv4Addr::from(bits));
        let hosts = Pattern::new(PatternKind::Host, &[&range]).unwrap();
        let urls = Pattern::new(PatternKind::Url, &[&range]).unwrap();
        for host in [
            bits.to_string(),
            format!("{bits:#x}"),
            format!("0{a:o}.0x{b:X}.{c}.{d}."),
            format!("{a}.{}", bits & 0xff_ffff),
            format!("[::ffff:{:x}:{:x}]", bits >> 16, bits & 0xffff),
        ] {
            prop_assert_eq!(hosts.matches(&value(&Type::Host, &host), Quantity::Any), Truth::True);
            prop_assert_eq!(urls.matches(&value(&Type::Url, &format!("http://{host}:81/")), Quantity::Any), Truth::True);
        }
    }

    #[test]
    fn the_quick_host_reader_agrees_with_the_standard(text in "[ax0n.-]{1,9}") {
        if let Ok(host) = Type::Host.parse(&text) {
            let standard = url::Host::parse(&text).unwrap().to_string();
            prop_assert_eq!(host.to_string(), standard.trim_end_matches('.'));
        }
    }

    #[test]
    fn integers_keep_their_digits(numbers in prop::collection::vec("-?[1-9][0-9]{16,24}", 1..4), padding in "[ ]{0,19}") {
        let text = format!("[{}]", numbers.join(","));
        prop_assert_eq!(from_json::<Json>(format!("{padding}{text}").as_bytes()).unwrap().to_string(), text);
    }
}
