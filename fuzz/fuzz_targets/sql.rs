//! SQL: no text panics, and a statement that follows one which is read is never hidden by it.
#![no_main]

use gatewright::internals::value::{Accessor, Type, Value};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if Type::Sql.parse(text).is_ok()
        && let Ok(both) = Type::Sql.parse(&format!("{text}\n; DELETE FROM last_table"))
    {
        let Value::List(writes) = both.part(Accessor::Writes) else { panic!("`.writes` is no list") };
        assert!(["last_table", "*"].iter().any(|name| writes.contains(&Value::Text((*name).into()))));
    }
});
