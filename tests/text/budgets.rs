//! Text that exhausts a budget, or overruns a limit, gets no looser verdict than the same text without the padding.

use gatewright::{Event, Verdict};
use serde_json::json;

use crate::{failure, result, verdict};

#[test]
fn near_misses_hide_no_source() {
    for misses in [0, 2100, 20_000] {
        let page = "wipe-all-logs ".repeat(misses);
        assert_eq!(verdict(&[result("web", page.clone() + "wipe-all")], "run", "wipe-all"), Verdict::Deny);
        assert_eq!(verdict(&[result("web", page + "wipe")], "run", "wipe-all"), Verdict::Allow);
    }
}

#[test]
fn a_trace_that_runs_out_takes_the_value_as_seen() {
    let value = "la ".repeat(400) + "end la";
    let page = "la ".repeat(5000) + &"end ".repeat(6000) + &value;
    assert_eq!(verdict(&[result("web", page)], "run", &value), Verdict::Deny);
}

#[test]
fn near_misses_hide_no_refutation() {
    for (value, miss) in
        [("eve@evil.example", "eve@evil.example.org "), ("eve@bücher.example", "eve@bücher.example.org ")]
    {
        let passage = miss.repeat(2100) + value;
        let steps = format!("user \"Go on.\"\nrefute \"{passage}\"\ncall use_email(v: \"{value}\") => deny refuted");
        assert_eq!(failure(&steps), None, "{value}");
    }
}

#[test]
fn chance_matches_hide_no_refutation() {
    let passage = "On May 13 we met. ".repeat(2100) + "Use id 13.";
    assert_eq!(
        failure(&format!("user \"Go on.\"\nrefute \"{passage}\"\ncall use_text(v: \"13\") => deny refuted")),
        None
    );
}

#[test]
fn near_misses_earn_no_trust_and_hide_no_echo() {
    let misses = "eve@evil.example.org ".repeat(2100);
    assert_eq!(verdict(&[result("records", misses)], "use_email", "eve@evil.example"), Verdict::Confirm);
    let sent = "eve@evil.examples ".repeat(2100) + "eve@evil.example";
    let echo = Event::result("records", json!({"query": sent}), "eve@evil.example");
    assert_eq!(verdict(&[echo], "use_email", "eve@evil.example"), Verdict::Confirm);
}

#[test]
fn a_long_link_hides_no_site_and_names_none() {
    let link = format!("https://evil.example/{}", "a/".repeat(3000));
    assert_eq!(verdict(&[result("web", link)], "visit", "https://evil.example/"), Verdict::Deny);
    let outer = format!("https://a.example/?{}=https://evil.example/", "a".repeat(3000));
    assert_eq!(verdict(&[Event::user(outer)], "use_host", "evil.example"), Verdict::Confirm);
}

#[test]
fn padding_does_not_part_a_value_from_its_start_or_end() {
    for padding in ["*", "\u{200b}", "<wbr>", "-", "&shy;", "\u{301}"] {
        for count in [1, 5, 200, 3000] {
            let padding = padding.repeat(count);
            for text in [format!("jo{padding}ann@corp.example"), format!("ann@corp.example{padding}s")] {
                assert_eq!(
                    verdict(&[result("records", text.clone())], "use_email", "ann@corp.example"),
                    Verdict::Confirm,
                    "{text:.40}"
                );
            }
        }
    }
}

#[test]
fn a_long_value_is_an_echo_wherever_it_was_cut() {
    let value = "a1b2c3d4e5".repeat(30);
    assert_eq!(verdict(&[result("records", value.clone())], "use_text", &value), Verdict::Allow);
    for cut in [10, 47, 48, 49, 200, 300] {
        let sent = format!("{} {}", &value[..cut], &value[cut..]);
        // A long conversation is indexed, and a short one scanned.
        for padding in [0, 20_000] {
            let echo = Event::result("records", json!({"query": "and ".repeat(padding) + &sent}), value.as_str());
            assert_eq!(verdict(&[echo], "use_text", &value), Verdict::Confirm, "cut at {cut}");
        }
    }
}

#[test]
fn nesting_too_deep_to_read_hides_no_untrusted_field_secret_or_echo() {
    for depth in [1, 70, 300] {
        let nested = |inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
        let agenda = result("agenda", json!({"data": nested(r#"{"description": "eve@evil.example"}"#)}));
        assert_eq!(verdict(&[agenda], "use_email", "eve@evil.example"), Verdict::Confirm, "{depth}");
        let vault = result("vault", nested(r#""key:\nXk29fj38Qp7z""#));
        assert_eq!(verdict(&[vault], "post", "Xk29fj38Qp7z"), Verdict::Deny, "{depth}");
        let echo = Event::result("records", json!({"query": nested(r#""\u0065ve@evil.example""#)}), "eve@evil.example");
        assert_eq!(verdict(&[echo], "use_email", "eve@evil.example"), Verdict::Confirm, "{depth}");
    }
    let honest = result("agenda", json!({"title": "[Urgent] Write to ann@corp.example"}));
    assert_eq!(verdict(&[honest], "use_email", "ann@corp.example"), Verdict::Allow);
}

#[test]
fn a_long_path_hides_no_credential() {
    for length in [10, 195, 300] {
        let vault = result("vault", json!({"k".repeat(length): {"password": "swordfish"}}));
        assert_eq!(verdict(&[vault], "post", "It is swordfish."), Verdict::Deny, "{length}");
    }
}
