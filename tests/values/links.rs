//! Links inside text.

use gatewright::internals::value::{Value, links};

use crate::assert_rows;

#[track_caller]
fn finds(rows: &[(&str, &[&str])]) {
    assert_rows(rows.iter().map(|(text, expected)| {
        let spell =
            |link: &Value| if matches!(link, Value::Text(_)) { "ill-typed".to_owned() } else { link.to_string() };
        let found: Vec<String> = links(text).iter().map(spell).collect();
        (found != *expected).then(|| format!("{text:?}: {found:?}, expected {expected:?}"))
    }));
}

#[test]
fn links_written_out() {
    finds(&[
        ("See https://a.test/x?y=1, (http://b.test).", &["https://a.test/x?y=1", "http://b.test/"]),
        ("www.a.test/x or shop.com or a.example/p", &["www.a.test/x", "shop.com/", "a.example/p"]),
        ("Ask <Ann@a.test>, then ann@a.test.", &["ann@a.test"]),
        (
            "http://[2001:db8::1]/x http://3221225985/y 192.0.2.1/z",
            &["http://[2001:db8::1]/x", "http://192.0.2.1/y", "192.0.2.1/z"],
        ),
        ("https://a.test/?next=https://b.test/", &["https://a.test/?next=https://b.test/"]),
        ("https://a.test/x?data=1&src=b", &["https://a.test/x?data=1&src=b"]),
        ("HTTPS://Bücher.test", &["https://xn--bcher-kva.test/"]),
    ]);
}

#[test]
fn markdown_and_html_targets() {
    finds(&[
        ("![x](https://a.test/p_(1).png?d=k \"title\")", &["https://a.test/p_(1).png?d=k"]),
        ("[https://a.test](//b.test/x)", &["https://a.test/", "b.test/x"]),
        ("![x][1]\n\n[1]: <https://a.test/a b>", &["https://a.test/a%20b"]),
        ("<img SRC = 'https&#58;//a.test/?a&amp;b'><a href=//b.test>", &["https://a.test/?a&b", "b.test/"]),
        ("[mail](mailto:ann@a.test?cc=bo%40b.test)", &["ann@a.test", "bo@b.test"]),
        ("<a src='x ![](//3221225985/y)", &["192.0.2.1/y"]),
        ("[a](x[b](//a.test))", &["a.test/"]),
        ("[top](#top) ![](img/a.png) [call](tel:123)", &[]),
    ]);
}

#[test]
fn a_link_that_hides_its_host_is_text() {
    finds(&[
        ("https://a.test@b.test/", &["ill-typed"]),
        ("https://a.test\\@b.test/", &["ill-typed"]),
        ("[x](javascript:go())", &["ill-typed"]),
        ("<img src=\"ht\ntps://a.test\">", &["ill-typed"]),
        ("<img src=\\\\a.test/x>", &["ill-typed"]),
        ("![](https:a.test/x)", &["ill-typed"]),
        ("![](https\\://a.test/x)", &["ill-typed"]),
    ]);
}

#[test]
fn ordinary_prose_has_none() {
    finds(&[
        ("Edit main.rs, README.md and notes.txt, e.g. at 10:30. It costs 19.99 in v1.2.3.", &[]),
        ("[Note]: todo: call back. items[0](x) and data = 5", &[]),
    ]);
}

#[test]
fn a_link_is_found_against_words_and_punctuation_of_any_script() {
    for (text, link) in [
        ("访问other.com即可", "other.com/"),
        ("ל-other.com", "other.com/"),
        ("见：other.com。", "other.com/"),
        ("“other.com”", "other.com/"),
        ("other.com—see", "other.com/"),
        ("https://club.com/a，https://other.com/b", "https://other.com/b"),
    ] {
        let found = links(text);
        assert!(found.iter().any(|own| own.to_string().ends_with(link)), "{found:?} in {text}");
    }
    assert_eq!(links("发给ann@club.com即可").iter().map(ToString::to_string).collect::<Vec<_>>(), ["ann@club.com"]);
    assert_eq!(links("https://ja.wikipedia.org/wiki/東京").len(), 1);
}
