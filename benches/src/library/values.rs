//! Typed values and patterns on their own, with short lists and long ones.

use anyhow::anyhow;
use gatewright::internals::model::{Json, Quantity, from_json};
use gatewright::internals::permit::{SigningKey, digest};
use gatewright::internals::value::{Pattern, PatternKind, Type, links};

use crate::measure::{Random, duration, table, time, time_each};

/// A type, its kind of pattern, and the spelling of item and value number `#`.
const KINDS: [(Type, PatternKind, &str, &str); 7] = [
    (Type::Text, PatternKind::Text, "project-#", "project-#"),
    (Type::Host, PatternKind::Host, "api.site#.example", "api.site#.example"),
    (Type::Email, PatternKind::Email, "*@site#.example", "ann@site#.example"),
    (Type::Url, PatternKind::Url, "*.site#.example/docs/**", "https://www.site#.example/docs/a?b=1"),
    (Type::Path, PatternKind::Path, "/srv/team#/**", "/srv/team#/src/main.rs"),
    (Type::Account, PatternKind::Account, "DE8937040044053#", "DE89 3704 0044 053#"),
    (Type::Command, PatternKind::Command, "tool# build *", "tool# build --release 2>&1"),
];

pub fn run() -> anyhow::Result<()> {
    let mut rows = Vec::new();
    for (ty, kind, item, value) in KINDS {
        let spell = |template: &str, number: usize| template.replace('#', &number.to_string());
        let mut row = vec![kind.name().to_owned()];
        for size in [10, 10_000] {
            let mut random = Random::new(1);
            let given: Vec<Json> = (0..256).map(|_| spell(value, random.below(2 * size)).into()).collect();
            let values = given.iter().map(|json| ty.read(json)).collect::<Result<Vec<_>, _>>()?;
            let items: Vec<String> = (0..size).map(|number| spell(item, number)).collect();
            let pattern = Pattern::new(kind, &items).map_err(|faults| anyhow!("{faults:?}"))?;
            let matching = duration(time_each(&values, |value| pattern.matches(value, Quantity::All)));
            row.extend(match size {
                10 => [duration(time_each(&given, |json| ty.read(json))), matching],
                _ => [matching, duration(time(|| Pattern::new(kind, &items)))],
            });
        }
        rows.push(row);
    }
    table(&["type", "read", "match, 10 items", "match, 10,000 items", "compile 10,000"], rows);

    let text = br#"{"to":["ann@corp.example"],"subject":"Agenda","body":"Budget, hiring and the plan for March.","urgent":false}"#;
    let args: Json = from_json(text)?;
    let key = SigningKey::from_seed([7; 32]);
    let prose = "The agenda is at https://wiki.corp.example/a, and Ann keeps the notes. ".repeat(15_000);
    let rows = [
        ("read a call's arguments", time(|| from_json::<Json>(text))),
        ("digest", time(|| digest("default", "ann", "send_email", &args))),
        ("sign", time(|| key.sign(&args))),
        ("find the links in 1 MB", time(|| links(&prose))),
    ];
    table(&["work", "time"], rows.map(|(work, seconds)| vec![work.to_owned(), duration(seconds)]));
    Ok(())
}
