//! Typed values and patterns. The input is a pattern's item, a line break, and a value.
#![no_main]

use gatewright::internals::model::Quantity;
use gatewright::internals::value::{Accessor, Pattern, PatternKind, Type, links};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (item, text) = input.split_once('\n').unwrap_or(("*", input));
    links(text);
    let kinds = PatternKind::ALL.into_iter().filter(|kind| *kind != PatternKind::Regex);
    let patterns: Vec<Pattern> = kinds.filter_map(|kind| Pattern::new(kind, &[item]).ok()).collect();
    let scalars = Type::SCALARS.iter().map(|(_, ty)| ty.clone()).filter(|ty| *ty != Type::Json);
    for ty in scalars.chain([Type::List(Box::new(Type::Email))]) {
        let Ok(value) = ty.parse(text) else { continue };
        // Growing past a limit of length is the only way in which a canonical spelling may fail to read back.
        if text.len() < 1000 {
            assert_eq!(ty.parse(&value.to_string()).map(|again| again.key()), Ok(value.key()), "{ty}");
        }
        let parts = Accessor::ALL.map(|accessor| value.part(accessor));
        for pattern in &patterns {
            let (all, any) = (pattern.matches(&value, Quantity::All), pattern.matches(&value, Quantity::Any));
            assert!(all <= any || matches!(ty, Type::List(_)), "{ty}");
            parts.iter().for_each(|part| _ = pattern.matches(part, Quantity::Any));
        }
    }
});
