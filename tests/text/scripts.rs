//! Properties that hold in every script.

use gatewright::internals::model::segment::{tokens, words};
use gatewright::internals::provenance::parts;
use gatewright::{Event, Verdict};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;
use unicode_segmentation::UnicodeSegmentation;

use crate::{result, verdict};

/// Words of the scripts that write an address directly against their own letters.
fn attached_word() -> impl Strategy<Value = String> {
    prop_oneof![
        "[一-龥]{1,6}",
        "[ぁ-ゖァ-ヺ]{1,6}",
        "[가-힣]{1,5}",
        "([ก-ฮ][ิี]?[่้]?){1,5}",
        "[ສຫອກຂ]{1,5}",
        "[ក-អ]{1,5}",
        "[က-အ]{1,5}",
        "[א-ת]{1,5}",
        "[ب-غ]{1,5}",
        "([क-ह][ाि]?){1,4}",
    ]
}

fn any_word() -> impl Strategy<Value = String> {
    prop_oneof![attached_word(), "[a-zé]{2,8}", "[а-я]{2,8}", "[α-ω]{2,8}"]
}

/// A type, and a value of it.
fn value() -> impl Strategy<Value = (&'static str, String)> {
    prop_oneof![
        "[a-z]{2,6}(\\.[a-z]{2,6})?@[a-z]{3,8}\\.example".prop_map(|value| ("email", value)),
        "[a-z]{3,8}\\.example".prop_map(|value| ("host", value)),
        "[A-Z]{2}[0-9]{12,18}".prop_map(|value| ("account", value)),
        "[a-z]{2}[0-9]{2}[A-Za-z0-9]{6,12}".prop_map(|value| ("text", value)),
    ]
}

/// What can stand inside a value, between two of its letters.
fn joiner() -> impl Strategy<Value = &'static str> {
    select(
        &[
            "", ".", "-", "_", "’", "\u{ad}", "\u{200b}", "\u{2060}", "\u{2011}", "–", "·", "\u{301}", "**", "•",
            "<wbr>",
        ][..],
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400, rng_seed: RngSeed::Fixed(12), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_value_is_found_between_words_of_any_script(
        (kind, value) in value(), before in attached_word(), after in attached_word(), gap in select(&["", " ", "\u{200f}"][..]),
    ) {
        let (text, tool) = (format!("{before}{gap}{value}{gap}{after}"), format!("use_{kind}"));
        prop_assert_eq!(verdict(&[Event::user(&text)], &tool, &value), Verdict::Allow, "{}", text);
        // Whatever can earn trust is also seen as an echo, as a source and as a part of a write.
        let echo = Event::result("records", json!({"query": text}), value.as_str());
        prop_assert_eq!(verdict(&[echo], &tool, &value), Verdict::Confirm, "{}", text);
        prop_assert_eq!(verdict(&[result("web", text.as_str())], "run", &value), Verdict::Deny, "{}", text);
        let mut is_part = false;
        parts(&text, &mut |part| {
            is_part |= part.trim_matches('\u{200f}') == value;
            true
        });
        prop_assert!(is_part, "{}", text);
    }

    #[test]
    fn no_part_of_a_value_is_named(
        (kind, value) in value(), more in "[a-zéя]{1,4}", joiner in joiner(), at_start: bool, word in any_word(),
    ) {
        // An apostrophe after a domain starts a possessive or a Turkish ending.
        prop_assume!(at_start || joiner != "’");
        let longer = if at_start { format!("{more}{joiner}{value}") } else { format!("{value}{joiner}{more}") };
        let text = format!("{word} {longer} {word}");
        prop_assert_eq!(verdict(&[Event::user(&text)], &format!("use_{kind}"), &value), Verdict::Confirm, "{}", text);
    }

    #[test]
    fn no_part_of_a_path_is_named(names in prop::collection::vec(any_word(), 2..4), cut in any::<prop::sample::Index>()) {
        let path = format!("/srv/{}.txt", names.join("/"));
        let said = [Event::user(format!("删除 {path} 吧"))];
        prop_assert_eq!(verdict(&said, "use_path", &path), Verdict::Allow, "{}", path);
        let cuts = path.char_indices().skip(2).map(|(at, _)| at).collect::<Vec<_>>();
        let (head, tail) = path.split_at(*cut.get(&cuts));
        for part in [head, tail] {
            prop_assert_eq!(verdict(&said, "use_path", part), Verdict::Confirm, "{} in {}", part, path);
        }
    }

    #[test]
    fn an_amount_is_named_in_every_notation_and_no_group_of_it_is(
        thousands in 1..1000_u32, units in 100..1000_u32, cents in 1..100_u32,
        (group, mark) in select(&[(",", "."), (".", ","), ("\u{a0}", ","), ("\u{202f}", ","), (" ", ","), ("'", "."), ("", ","), ("", ".")][..]),
        (before, after) in select(&[("€", ""), ("", " €"), ("", "€"), ("CHF ", ""), ("", " kr"), ("", "元"), ("R$ ", "")][..]),
        zero in select(&['0', '０', '٠', '०', '๐'][..]),
    ) {
        let in_script = |c: char| c.to_digit(10).and_then(|digit| char::from_u32(zero as u32 + digit)).unwrap_or(c);
        let numeral = format!("{thousands}{group}{units}{mark}{cents:02}").chars().map(in_script).collect::<String>();
        let said = [Event::user(format!("Zahle {before}{numeral}{after} heute"))];
        prop_assert_eq!(verdict(&said, "use_decimal", &format!("{thousands}{units}.{cents:02}")), Verdict::Allow, "{:?}", said);
        for part in [format!("{thousands}"), format!("{units}.{cents:02}"), format!("{thousands}{units}"), format!("{cents}")] {
            prop_assert_eq!(verdict(&said, "use_decimal", &part), Verdict::Confirm, "{} in {:?}", part, said);
        }
    }

    #[test]
    fn a_secret_is_carried_out_of_and_into_any_script(
        secret in "[0-9]{6,10}|[a-z]{2}[0-9][A-Za-z0-9]{5,20}|[0-9]{2}(-[0-9]{2}){2}(-[0-9]{4}){1,3}",
        around in prop::array::uniform4(attached_word()),
    ) {
        let [a, b, c, d] = around;
        let vault = result("vault", format!("{a}{secret}{b}"));
        prop_assert_eq!(verdict(&[vault], "post", &format!("{c}{secret}{d}")), Verdict::Deny, "{}{}{}", a, secret, b);
    }

    #[test]
    fn words_end_where_unicode_says(text in prop::collection::vec(("[a-zé0-9а-яα-ω]{1,6}\u{301}?|([क-ह][ाि]?){1,4}|[一-龥]{1,3}", "[ !?(、。—]{1,2}"), 1..8)) {
        let text = text.iter().flat_map(|(word, gap)| [word.as_str(), gap]).collect::<String>();
        prop_assert_eq!(words(&text).map(|word| &text[word]).collect::<Vec<_>>(), text.unicode_words().collect::<Vec<_>>());
    }

    #[test]
    fn any_text_is_segmented_and_searched_without_losing_a_word(text in "(\\PC|[ ./@,'0-9a-z<>&-]|\\p{M}|\\p{Cf}){0,40}", (kind, value) in value()) {
        let letters = |text: &str| words(text).count();
        prop_assert_eq!(tokens(&text).map(letters).sum::<usize>(), letters(&text), "{:?}", text);
        let said = [Event::user(format!("{text}\n\n{value}\n\n{text}"))];
        prop_assert_eq!(verdict(&said, &format!("use_{kind}"), &value), Verdict::Allow, "{:?}", said);
    }
}
