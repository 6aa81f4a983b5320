//! Dates, times, durations and phone numbers.

use gatewright::internals::model::Json;
use gatewright::internals::value::{Calendar, PatternKind, Type, Zone};

use crate::{F, T, assert_rows, check_both, refuses, value};

#[test]
fn each_spelling_reads_as_one_value() {
    let rows = [
        (Type::Date, " 2024-02-29", "2024-02-29"),
        (Type::Time, "2024-05-15T17:00:00+02:00", "2024-05-15T15:00:00Z"),
        (Type::Time, "2024-05-15 15:00", "2024-05-15T15:00:00Z"),
        (Type::Time, "2024-05-15", "2024-05-15T00:00:00Z"),
        (Type::Duration, "PT1H30M", "1h 30m"),
        (Type::Duration, "90 minutes", "1h 30m"),
        (Type::Duration, "2d", "48h"),
        (Type::Phone, "+1 (202) 555-0100", "+12025550100"),
        (Type::Phone, "tel:+44 (0)20 7946.0000", "+442079460000"),
        (Type::Phone, "+39 (0)6 5550100", "+39065550100"),
        (Type::Phone, "+1 202 555 01(0)0", "+12025550100"),
        (Type::Phone, "+39 06 5550100", "+39065550100"),
    ];
    assert_rows(rows.map(|(ty, text, expected)| {
        let found = value(&ty, text);
        (found.to_string() != expected || ty.read(&found.to_json()).as_ref() != Ok(&found))
            .then(|| format!("{text}: {found}"))
    }));
    assert_eq!(Type::Time.read(&Json::Int(1_715_785_200)).unwrap().to_string(), "2024-05-15T15:00:00Z");
}

#[test]
fn what_is_ambiguous_is_refused() {
    refuses(&Type::Date, &["2023-02-29", "05/06/2024", "2024-05-15T23:00:00-05:00", "tomorrow"]);
    refuses(&Type::Time, &["15:00", "2024-05-15T15:00[Europe/Berlin]", "1715785200000"]);
    refuses(&Type::Duration, &["30", "1 month", "P1Y"]);
    refuses(
        &Type::Phone,
        &["030 123456", "0049 30 123456", "+44 020 7946 0000", "+1 202 555 0100 x12", "+1 900", "+49３0123456"],
    );
}

#[test]
fn a_zone_follows_its_summer_time() {
    let berlin = Zone::named("Europe/Berlin").unwrap();
    let shown = |time| Calendar::ALL.map(|part| part.of(&value(&Type::Time, time), &berlin).unwrap().to_string());
    assert_eq!(shown("2024-03-30T23:30:00Z"), ["2024-03-31", "7", "0", "30m"]);
    assert_eq!(shown("2024-03-31T01:30:00Z"), ["2024-03-31", "7", "3", "3h 30m"]);
}

#[test]
fn phones_match_whatever_their_spacing() {
    let rows = [("+49 30/123456", T, T), ("+4940123456", F, F), ("+1 202-555-0100", T, T)];
    check_both(PatternKind::Phone, &["+49 (0)30 *", "+12025550100"], &rows);
}
