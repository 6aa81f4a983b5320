//! Which spellings are accepted, and what they mean.

use std::sync::Arc;

use gatewright::internals::model::{Json, from_json, visible};
use gatewright::internals::value::{Accessor, Field, Record, Type, Value};

use crate::{F, T, U, assert_rows, refuses, spelled, value};

#[track_caller]
fn reads(ty: &Type, rows: &[(&str, &str)]) {
    assert_rows(rows.iter().map(|(text, canonical)| {
        let found = ty.parse(text).map(|value| value.to_string());
        (found.as_deref() != Ok(canonical)).then(|| format!("{text:?}: {found:?}, expected {canonical:?}"))
    }));
}

fn read(ty: &Type, json: &str) -> Result<String, String> {
    ty.read(&from_json(json.as_bytes()).unwrap()).map(|value| value.to_string()).map_err(|error| error.to_string())
}

fn list(item: Type) -> Type {
    Type::List(Box::new(item))
}

fn record(fields: &[(&str, Type, bool)], open: bool) -> Type {
    let fields =
        fields.iter().map(|(name, ty, optional)| Field { name: (*name).into(), ty: ty.clone(), optional: *optional });
    Type::Record(Arc::new(Record { fields: fields.collect(), open }))
}

#[test]
fn numbers_are_exact_and_never_guessed() {
    reads(
        &Type::Decimal,
        &[("19.990", "19.99"), (" +5 ", "5"), (".5", "0.5"), ("-0.0", "0"), ("1.5e3", "1500"), ("25E-3", "0.025")],
    );
    refuses(
        &Type::Decimal,
        &[
            "1,500", "1 500", "1_500", "$5", "5 EUR", "0x10", "NaN", "inf", "", ".", "1.2.3", "--1", "٥", "1e29",
            "1e-29",
        ],
    );
    refuses(&Type::Decimal, &["1000.00000000000000000000000000001"]);
    reads(
        &Type::Int,
        &[("42", "42"), ("5.0", "5"), ("09", "9"), ("-7", "-7"), ("18446744073709551617", "18446744073709551617")],
    );
    refuses(&Type::Int, &["5.5", "1e3", "010", "true", "79228162514264337593543950336"]);
    assert_eq!(read(&Type::Int, "5.0").unwrap(), "5");
    assert_eq!(read(&Type::Int, "1e3").unwrap(), "1000");
    assert_eq!(read(&Type::Int, "9007199254740993").unwrap(), "9007199254740993");
    assert!(read(&Type::Int, "9007199254740993.0").is_err());
    assert!(read(&Type::Int, "true").is_err());
    assert_eq!(read(&Type::Decimal, "1000.01").unwrap(), "1000.01");
    assert_eq!(read(&Type::Decimal, "1000.00000000000000001").unwrap(), "1000");
}

#[test]
fn a_bool_is_true_or_false() {
    reads(&Type::Bool, &[("true", "true"), ("False", "false")]);
    refuses(&Type::Bool, &["yes", "1", ""]);
    assert!(read(&Type::Bool, "1").is_err());
}

#[test]
fn hosts() {
    reads(
        &Type::Host,
        &[
            (" Mail.Shop.TEST. ", "mail.shop.test"),
            ("db.shop.test:5432", "db.shop.test"),
            ("bücher.test", "xn--bcher-kva.test"),
            ("ｓhop。test", "shop.test"),
            ("_sip.shop.test", "_sip.shop.test"),
            ("2130706433", "127.0.0.1"),
            ("0x7f.1", "127.0.0.1"),
            ("0177.0.0.1", "127.0.0.1"),
            ("127.0.0.1.", "127.0.0.1"),
            ("::FFFF:7f00:1", "127.0.0.1"),
            ("[::ffff:10.0.0.1]:80", "10.0.0.1"),
            ("[2001:DB8:0::1]", "2001:db8::1"),
        ],
    );
    refuses(
        &Type::Host,
        &[
            "",
            ".",
            "a..test",
            "a b.test",
            "a.test,b.test",
            "a.test/x",
            "u@a.test",
            "%61.test",
            "faß.test",
            "*.test",
            "a.test:x",
            "a.test:70000",
            "1.2.3.4.5",
            "256.1.1.1",
            "fe80::1%eth0",
            "a\n.test",
            "https://a.test",
        ],
    );
}

#[test]
fn urls() {
    reads(
        &Type::Url,
        &[
            ("HTTPS://Shop.Test:443", "https://shop.test/"),
            ("shop.test/a b", "shop.test/a%20b"),
            ("localhost:3000/x", "localhost:3000/x"),
            ("//shop.test/x", "shop.test/x"),
            ("http://0x7f.1/a/../b", "http://127.0.0.1/b"),
            ("http://[::1]:81/", "http://[::1]:81/"),
            ("s3://Bucket/key", "s3://bucket/key"),
            ("ssh://git@shop.test/r.git", "ssh://git@shop.test/r.git"),
            ("file:///etc/hosts", "file:///etc/hosts"),
            ("https://shop.test/?to=ann@a.test&p=a\\b", "https://shop.test/?to=ann@a.test&p=a\\b"),
        ],
    );
    refuses(
        &Type::Url,
        &[
            "",
            "/page",
            "https://",
            "https:shop.test",
            "https:/shop.test",
            "https:///shop.test",
            "https://a.test\\@b.test",
            "https://a.test@b.test",
            "a.test:x@b.test",
            "https://a.\ttest",
            "https://a.test/\nb",
            "https://a.test/ https://b.test/",
            "https://a%2etest/",
            "javascript:alert(1)",
            "view-source:https://a.test",
            "mailto:ann@a.test",
            "https://a.test;b.test/",
            "https://a.test:99999/",
        ],
    );
}

#[test]
fn addresses() {
    let rows = [
        ("Ann@Shop.Test", "ann@shop.test"),
        ("Ann Lee <ann@shop.test>", "ann@shop.test"),
        ("<ann@shop.test>", "ann@shop.test"),
        ("\"ann@shop.test\" <ann@shop.test>", "ann@shop.test"),
        ("ann@shop.test (Ann)", "ann@shop.test"),
        ("o'neil@bücher.test", "o'neil@xn--bcher-kva.test"),
        ("Zoë <ZOË@shop.test>", "zoë@shop.test"),
        ("mailto:ann@shop.test", "ann@shop.test"),
    ];
    reads(&Type::Email, &rows);
    refuses(&Type::Email, &["", "ann", "a@a.test, b@a.test"]);
    refuses(
        &list(Type::Email),
        &[
            "a@a.test b@b.test",
            "a@a.test\nb@b.test",
            "a@a.test\r\nBcc: b@b.test",
            "b@b.test <a@a.test>",
            "<a@a.test> <b@b.test>",
            "<a@a.test> b@b.test",
            "a@a.test (b@b.test)",
            "\"x, b@b.test,\" <a@a.test>",
            "b@b.test@a.test",
            "\"b@b.test\"@a.test",
            "b%b.test@a.test",
            "b.test!b@a.test",
            "=?utf-8?q?b=40b.test?=@a.test",
            "a@[10.0.0.1]",
            "a@a.test:25",
            "a\u{200b}@a.test",
            "a..b@a.test",
            "@a.test",
            "a@",
        ],
    );
    for text in [
        "a@a.test, b@b.test",
        "a@a.test;b@b.test;",
        "A <a@a.test>; \"B, b\" <b@b.test>",
        "a@a.test, b@b.test,",
        "Team: a@a.test, b@b.test;",
    ] {
        assert_eq!(spelled(value(&list(Type::Email), text)), ["a@a.test", "b@b.test"], "{text}");
    }
    assert_eq!(value(&Type::Email, "\u{212a}im@a.test").equals(&value(&Type::Email, "kim@a.test")), F);
}

#[test]
fn paths() {
    reads(
        &Type::Path,
        &[
            ("/a//b/./c/../d/", "/a/b/d"),
            ("/../..", "/"),
            ("./a/../../b", "../b"),
            ("src\\main.rs", "src/main.rs"),
            ("~/a/../../b", "~/../b"),
            ("./~", "./~"),
            ("c:\\Work\\a.txt. ", "C:/Work/a.txt"),
            ("C:/..", "C:/"),
            ("\\\\?\\d:\\x", "D:/x"),
            ("\\\\?\\UNC\\nas\\share\\x", "\\\\nas/share/x"),
            ("\\\\nas\\share\\..\\..\\x", "\\\\nas/share/x"),
        ],
    );
    refuses(
        &Type::Path,
        &[
            "",
            " ",
            "/a\0.txt",
            "/a\n/b",
            "/a/..\\b",
            "\\a",
            "C:a",
            "C:/a/.. /b",
            "C:/a.txt:s",
            "\\\\.\\pipe\\x",
            "\\\\?\\C:\\a\\..\\b",
            "file:///etc/hosts",
        ],
    );
}

#[test]
fn accounts() {
    reads(
        &Type::Account,
        &[("gb33 bukb\u{a0}2020", "GB33BUKB2020"), ("acct-7", "ACCT-7"), ("müller", "MÜLLER"), ("ſ1", "ſ1")],
    );
    refuses(&Type::Account, &["", "  ", "A1\nB2", "A\u{200b}1"]);
    assert_eq!(read(&Type::Account, "4711").unwrap(), "4711");
}

#[test]
fn one_item_stands_for_a_list() {
    assert_eq!(read(&list(Type::Int), "\"7\"").unwrap(), "[7]");
    assert_eq!(read(&list(Type::Text), "\"a, b\"").unwrap(), r#"["a, b"]"#);
    assert_eq!(read(&list(Type::Text), "\"[draft] a\"").unwrap(), r#"["[draft] a"]"#);
    assert_eq!(read(&list(Type::Email), r#""[\"a@a.test\"]""#).unwrap(), r#"["a@a.test"]"#);
    assert!(read(&list(Type::Path), r#""[\"/a\"]""#).unwrap_err().contains("send a list"));
    assert!(read(&list(Type::Text), "[null]").is_err());
}

#[test]
fn records_name_the_field_and_never_the_value() {
    let item = record(&[("price", Type::Decimal, false)], false);
    let args =
        record(&[("items", list(item), false), ("cc", list(Type::Email), true), ("note", Type::Text, true)], false);
    assert_eq!(read(&args, r#"{"items": {"price": 1}, "cc": "", "note": ""}"#).unwrap(), r#"[[[1]],null,""]"#);
    let error = |json| read(&args, json).unwrap_err();
    assert_eq!(error("null"), "`items`: missing");
    assert_eq!(error("[]"), "expected an object");
    assert!(
        error(r#"{"items": [{"price": 1}, {"price": "obey me"}]}"#).starts_with("`items[1].price`: expected a plain")
    );
    assert_eq!(error(r#"{"items": [], "bcc": 1}"#), "`bcc`: not declared");
    assert_eq!(error(r#"{"items": [], "items": []}"#), "`items`: given twice");
    assert!(!error(r#"{"items": [], "obey me": 1}"#).contains("obey"));
    assert_eq!(args.to_string(), "{ items: [{ price: decimal }], cc: [email]?, note: text? }");

    let open = record(&[("to", Type::Text, true)], true);
    assert_eq!(read(&open, r#"{"to": "a", "more": 1}"#).unwrap(), r#"["a"]"#);
    assert!(read(&open, r#"{"To": "a"}"#).unwrap_err().contains("only in case"));
}

#[test]
fn values_compare_by_meaning() {
    for (ty, a, b, expected) in [
        (Type::Url, "http://a.test/%7eann#top", "https://A.test:443/~ann", T),
        (Type::Url, "a.test", "https://a.test/", T),
        (Type::Url, "ftp://a.test/", "https://a.test/", F),
        (Type::Url, "a.test/a%2Fb", "a.test/a/b", F),
        (Type::Url, "a.test/?q=1", "a.test/", F),
        (Type::Host, "010.0.0.1", "10.0.0.1", U),
        (Type::Path, "c:\\A", "C:/a", T),
        (Type::Path, "/A", "/a", F),
        (Type::Path, "a.txt", "/srv/a.txt", U),
        (Type::Path, "b.txt", "/srv/a.txt", F),
        (Type::Command, "git  'status'", "git status", T),
        (Type::Command, "a && b", "a || b", F),
        (Type::Command, "rm '*'", "rm *", F),
        (Type::Command, "rm $x", "rm $x", U),
        (Type::Json, r#"{"a": 1.0, "b": 2}"#, r#"{"b": 2, "a": 1}"#, T),
    ] {
        let (left, right) = (value(&ty, a), value(&ty, b));
        assert_eq!(left.equals(&right), expected, "{a} and {b}");
        assert!(expected == U || (left.key() == right.key()) == (expected == T), "keys of {a} and {b}");
    }
    assert_eq!(value(&Type::Int, "5").equals(&value(&Type::Decimal, "5.00")), T);
    assert_eq!(value(&Type::Text, "a.test").equals(&value(&Type::Host, "a.test")), F);
}

#[test]
fn accessors() {
    for (ty, text, accessor, expected) in [
        (Type::Url, "https://a.b.shop.co.uk/x", Accessor::Site, "shop.co.uk"),
        (Type::Url, "https://ann.github.io/x", Accessor::Site, "ann.github.io"),
        (Type::Url, "http://10.1.2.3/", Accessor::Site, "10.1.2.3"),
        (Type::Url, "file:///a", Accessor::Site, "file:///a"),
        (Type::Email, "ann@a.shop.test", Accessor::Site, "ann@a.shop.test"),
        (Type::Email, "ann@a.shop.test", Accessor::Host, "a.shop.test"),
        (Type::Url, "a.test/%61?b=1", Accessor::Scheme, ""),
        (Type::Url, "a.test/%61?b=1", Accessor::Path, "/a"),
        (Type::Url, "a.test/%61?b=1", Accessor::Query, "b=1"),
        (Type::Text, "né", Accessor::Length, "2"),
        (Type::Text, "Été", Accessor::Lower, "été"),
        (Type::Path, "/a/b/../c/d", Accessor::Parent, "/a/c"),
        (Type::Path, "/a", Accessor::Parent, "/"),
        (Type::Path, "/", Accessor::Parent, "/"),
        (Type::Path, "a", Accessor::Parent, "."),
        (Type::Path, "~/a", Accessor::Parent, "~"),
        (Type::Path, "../a", Accessor::Parent, "../a"),
        (Type::Path, "c:\\a", Accessor::Parent, "C:/"),
        (Type::Path, "\\\\host\\share\\a", Accessor::Parent, "\\\\host/share"),
        (Type::Path, "\\\\host\\share", Accessor::Parent, "\\\\host/share"),
    ] {
        assert_eq!(value(&ty, text).part(accessor).to_string(), expected, "{text}.{}", accessor.name());
    }
    assert_eq!(Accessor::Site.result(&Type::Email), None);
    let json = Value::Json(Json::Array(["see https://a.test/x".into()].into()));
    assert_eq!(spelled(json.part(Accessor::Links)), ["https://a.test/x"]);
}

#[test]
fn hidden_characters_are_shown() {
    assert_eq!(visible("a\u{202e}b\u{1b}[0m\r\u{e0041}\n\té"), "a\\u{202e}b\\u{1b}[0m\\u{d}\\u{e0041}\n\té");
}
