//! Diagnostics as a SARIF 2.1.0 log, which code scanning services read.

use std::collections::BTreeSet;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::diagnostic::{Diagnostic, Diagnostics, Location};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// One run that holds every diagnostic. Files inside `root` are named relative to it, as a repository's must be.
pub fn sarif(policies: &[Diagnostics], root: &Path) -> Value {
    let codes: BTreeSet<&str> = policies.iter().flat_map(Diagnostics::items).map(|item| item.code).collect();
    let rule = |code: &str| json!({ "id": code, "shortDescription": { "text": code.replace('_', " ") } });
    let results = policies.iter().flat_map(Diagnostics::located).map(|(item, location)| result(item, location, root));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "gatewright",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": codes.into_iter().map(rule).collect::<Value>(),
            } },
            "columnKind": "utf16CodeUnits",
            "invocations": [{ "executionSuccessful": !policies.iter().any(Diagnostics::is_unreadable) }],
            "results": results.collect::<Value>(),
        }],
    })
}

fn result(item: &Diagnostic, location: Option<Location<'_>>, root: &Path) -> Value {
    let locations = location.map(|Location { path, start, end }| {
        json!({ "physicalLocation": {
            "artifactLocation": { "uri": uri(path, root) },
            "region": {
                "startLine": start.line + 1,
                "startColumn": start.column + 1,
                "endLine": end.line + 1,
                "endColumn": end.column + 1,
            },
        } })
    });
    // In a message, `[text](target)` is a link and `{0}` a placeholder; the policy's own text must be neither.
    let text = item.full_message().replace("](", "] (").replace('{', "{{").replace('}', "}}");
    json!({
        "ruleId": item.code,
        "level": item.severity.as_str(),
        "message": { "text": text },
        "locations": locations.into_iter().collect::<Value>(),
    })
}

fn uri(path: &Path, root: &Path) -> String {
    let path = path.strip_prefix(root).or_else(|_| path.strip_prefix(".")).unwrap_or(path);
    url::Url::from_file_path(path).map(String::from).unwrap_or_else(|()| {
        let segments = path.iter().map(|segment| percent_encode(segment.as_encoded_bytes(), RESERVED).to_string());
        segments.collect::<Vec<_>>().join("/")
    })
}
