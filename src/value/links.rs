//! Finding the URLs and mail addresses inside text.

use std::net::IpAddr;
use std::ops::Range;

use foldhash::HashSet;
use linkify::{LinkFinder, LinkKind};

use super::url::{decode, is_scheme};
use super::{Email, Url, Value};
use crate::model::segment::{Class, class, ends_token, is_other_script, script_runs};
use crate::model::text::strip_prefix_ignoring_case;

/// Top-level domains that, after a bare word, far more often end a file's name.
pub(crate) const FILE_ENDINGS: [&str; 17] =
    ["am", "cc", "ml", "md", "rs", "py", "sh", "zip", "mov", "so", "pl", "pm", "ps", "tf", "mk", "java", "pub"];
/// The HTML attributes that make a reader fetch or visit something.
const ATTRIBUTES: [&str; 8] = ["href", "src", "srcset", "action", "formaction", "poster", "background", "data"];

/// The URLs and mail addresses in `text`, each once: written out, or as Markdown or HTML targets. One that looks like a
/// link but is ill-typed comes back as [`Value::Text`], which no URL pattern matches.
pub fn links(text: &str) -> Vec<Value> {
    links_in(|scan| scan(text))
}

/// The links in all the texts that `each` passes to its argument.
pub(super) fn links_in(each: impl FnOnce(&mut dyn FnMut(&str))) -> Vec<Value> {
    let mut found = Vec::new();
    each(&mut |text| scan(text, &mut found));
    if found.len() > 1 {
        let mut seen = HashSet::default();
        found.retain(|link| seen.insert(link.to_string()));
    }
    found
}

fn scan(text: &str, found: &mut Vec<Value>) {
    let mut read = 0;
    for at in memchr::memchr2_iter(b']', b'=', text.as_bytes()) {
        let Some(range) = (at >= read).then(|| target_after(text, at)).flatten() else { continue };
        let target = text.get(range.clone()).unwrap_or_default();
        let Some(links) = read_target(&html_escape::decode_html_entities(target)) else { continue };
        scan_prose(text.get(read..range.start).unwrap_or_default(), found);
        found.extend(links);
        // Resume at the target's first space, so that an unclosed quote does not hide the links after it.
        read = range.start + target.find(' ').unwrap_or(target.len());
    }
    scan_prose(text.get(read..).unwrap_or_default(), found);
}

/// What follows the `]` of `](` or `]:`, or the `=` of an attribute, and the characters that may quote it.
fn introduced(text: &str, at: usize) -> Option<(&str, &'static [char])> {
    let (before, after) = text.split_at_checked(at)?;
    let Some(rest) = after.strip_prefix('=') else {
        return Some((after.strip_prefix("](").or_else(|| after.strip_prefix("]:"))?, &['<']));
    };
    let head = before.trim_end();
    let name = head.rsplit(|c: char| !c.is_ascii_alphabetic()).next()?;
    let apart = head.strip_suffix(name)?.ends_with(|c: char| c.is_whitespace() || "/\"'".contains(c));
    (apart && ATTRIBUTES.iter().any(|known| name.eq_ignore_ascii_case(known))).then_some((rest, &['"', '\'']))
}

/// Where the target that is introduced at `at` stands.
fn target_after(text: &str, at: usize) -> Option<Range<usize>> {
    let (rest, quotes) = introduced(text, at)?;
    let rest = rest.trim_start();
    let (rest, length) = match rest.strip_prefix(quotes) {
        Some(inner) if rest.starts_with('<') => (inner, inner.find(['<', '>'])),
        Some(inner) => (inner, inner.find(|c| rest.starts_with(c))),
        None => {
            let (mut depth, is_absolute) = (0, rest.starts_with("http://") || rest.starts_with("https://"));
            let ends = |&(at, c): &(usize, char)| {
                depth += i64::from(c == '(') - i64::from(c == ')');
                // Stopping at the next target keeps the search linear.
                let next = matches!(c, ']' | '=') && introduced(text, text.len() - rest.len() + at).is_some();
                depth < 0 || c.is_ascii_whitespace() || c == '>' || (next && !is_absolute)
            };
            (rest, rest.char_indices().find(ends).map(|(at, _)| at))
        }
    };
    let start = text.len() - rest.len();
    Some(start..start + length.unwrap_or(rest.len()))
}

/// The links that a target makes; `None` if it is relative, and so no more than prose.
fn read_target(target: &str) -> Option<Vec<Value>> {
    // Browsers drop tabs and line breaks from a URL before they look for its scheme.
    let squeezed = target.trim_matches(|c| c <= ' ').replace(['\t', '\n', '\r'], "");
    let mut found = Vec::new();
    if let Some(addresses) = strip_prefix_ignoring_case(&squeezed, "mailto:") {
        scan_prose(&decode(addresses).replace(['?', '&', '='], " "), &mut found);
        return Some(found);
    }
    let has_scheme = squeezed
        .split_once(':')
        .is_some_and(|(scheme, rest)| is_scheme(scheme.trim_end_matches('\\')) && !rest.is_empty());
    let has_host = squeezed.len() > 2 && squeezed.bytes().take(2).all(|byte| matches!(byte, b'/' | b'\\'));
    let inert = ["tel:", "cid:", "data:image/png", "data:image/jpeg", "data:image/gif"];
    let is_inert = inert.iter().any(|start| strip_prefix_ignoring_case(&squeezed, start).is_some());
    ((has_scheme || has_host) && !is_inert).then(|| vec![url_or_text(target)])
}

fn scan_prose(text: &str, found: &mut Vec<Value>) {
    for word in text.split_whitespace().filter(|word| word.contains(['.', ':'])) {
        scan_word(word, found);
        if !word.is_ascii() {
            scan_unspaced(word, found);
        }
    }
}

/// Adds the links that punctuation such as `，`, or a change of script, sets off inside `word`.
fn scan_unspaced(word: &str, found: &mut Vec<Value>) {
    let sets_off = |c: char| !c.is_ascii() && ends_token(c);
    for clause in word.split(sets_off).filter(|clause| clause.contains(['.', ':'])) {
        let mut links = Vec::new();
        scan_word(clause, &mut links);
        // A link's path may change script, so keep a link from a single-script run only if its host is new.
        let host = |link: &Value| if let Value::Url(url) = link { Some(url.host().clone()) } else { None };
        let hosts = links.iter().filter_map(host).collect::<HashSet<_>>();
        let mut in_runs = Vec::new();
        script_runs(clause).filter(|run| run.len() < clause.len()).for_each(|run| scan_word(run, &mut in_runs));
        found.append(&mut links);
        found.extend(in_runs.into_iter().filter(|link| host(link).is_none_or(|host| !hosts.contains(&host))));
    }
}

fn scan_word(word: &str, found: &mut Vec<Value>) {
    let mut finder = LinkFinder::new();
    finder.url_must_have_scheme(false);
    let mut rest = word;
    for span in finder.spans(word) {
        let (spelled, after) = (span.as_str(), word.get(span.end()..).unwrap_or_default());
        match span.kind() {
            Some(LinkKind::Email) if runs_into_sentence(spelled) => {}
            Some(LinkKind::Email) => {
                found.push(Email::parse(spelled).map_or(Value::Text(spelled.into()), Value::Email))
            }
            // `linkify` ends the URL here, but a browser reads on to another host: report it as a malformed link.
            Some(_) if spelled.contains("://") && hides_host(spelled, after) => {
                found.push(Value::Text(rest.into()));
                break;
            }
            Some(_) if spelled.contains("://") => found.push(url_or_text(spelled)),
            Some(_) => found.extend(Url::parse(spelled).ok().filter(is_likely_link).map(Value::Url)),
            None => found.extend(missed_url(rest, spelled.len())),
        }
        rest = after;
    }
}

/// Whether `address` is one ASCII address with words of another script directly against it.
fn runs_into_sentence(address: &str) -> bool {
    let own = address.trim_matches(|c| is_other_script(c) || class(c) == Class::Mark);
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    own.len() < address.len()
        && own.is_ascii()
        && own.starts_with(is_edge)
        && own.ends_with(is_edge)
        && Email::parse(own).is_ok()
}

fn hides_host(url: &str, after: &str) -> bool {
    let ends_in_host = url.split_once("://").is_some_and(|(_, rest)| !rest.contains(['/', '?', '#']));
    ends_in_host && (after.starts_with(['@', '%']) || after.starts_with("\\@") || after.starts_with("\\."))
}

/// A URL that begins in the first `length` bytes of `rest` and that the finder does not know: an IPv6 or numeric host.
fn missed_url(rest: &str, length: usize) -> Option<Value> {
    let (before, after) = rest.split_at_checked(rest.get(..length)?.find("://")?)?;
    let scheme = before.rsplit(|c: char| !c.is_ascii_alphabetic()).next().filter(|scheme| !scheme.is_empty())?;
    let after = after.split(['"', '\'', '<', '>', ')', '`']).next()?.trim_end_matches(['.', ',', ';', '!', '?']);
    (after != "://").then(|| url_or_text(&[scheme, after].concat()))
}

/// Whether a dotted word with no scheme is meant as a link, rather than as a file's name or a field's.
fn is_likely_link(url: &Url) -> bool {
    let host = url.host().as_str();
    if let Some(address) = url.host().address() {
        return matches!(address, IpAddr::V4(_));
    }
    let ending = host.rsplit('.').next().unwrap_or_default();
    let known = psl::suffix(host.as_bytes()).is_some_and(|suffix| suffix.is_known()) || ending == "example";
    let more = url.path() != "/" || url.query().is_some();
    host.starts_with("www.") || (known && (more || !FILE_ENDINGS.contains(&ending)))
}

fn url_or_text(text: &str) -> Value {
    Url::parse(text).map_or_else(|_| Value::Text(text.into()), Value::Url)
}
