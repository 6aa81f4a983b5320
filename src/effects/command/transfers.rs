//! Where `curl` and `wget` connect, and whether they send anything.

use super::listings::is_stand_in;
use super::services::is_this_machine;
use super::usage::{Operand, Usage};
use crate::effects::Access;
use crate::effects::paths::MAX_PATH;
use crate::shell::Word;
use crate::shell::{Effect, Options, among};
use crate::value::Type;

/// A program's options: those with no value, and those whose value is harmless, is sent, or is a file to write.
struct Manual {
    flags: &'static str,
    harmless: &'static str,
    sent: &'static str,
    /// Those of `sent` that say how to ask, not what to store.
    headers: &'static str,
    written: &'static str,
}

const CURL: Manual = Manual {
    flags: "-s -S -f -L -i -I -v -k -O -N -g -4 -6 -# --silent --show-error --fail --fail-with-body --location --include \
        --head --verbose --insecure --compressed --remote-name --no-buffer --retry-connrefused \
        --retry-all-errors --progress-bar --no-progress-meter --create-dirs --http1.1 --http2 --tlsv1.2 -G --get",
    harmless: "-m -w --proto --max-redirs --max-time --connect-timeout --retry --retry-delay --write-out",
    sent: "-X -H -d -F -T -u -b -A --request --header --data --data-raw --data-binary --data-urlencode --json --form \
        --upload-file --user --cookie --user-agent",
    headers: "-H -A --header --user-agent",
    written: "-o -D -c --output --dump-header --cookie-jar",
};
const WGET: Manual = Manual {
    flags: "-q -c -S --quiet --continue --spider --server-response --no-verbose",
    harmless: "-T -t --timeout --tries",
    sent: "--header --method --post-data",
    headers: "--header",
    written: "-O -P --output-document --directory-prefix",
};

/// Leaves `transfer` unset if an option or a URL cannot be read: it might redirect the connection.
pub fn read(program: &str, args: &[Word], usage: &mut Usage) {
    let manual = if program == "curl" { CURL } else { WGET };
    let valued = [manual.harmless, manual.sent, manual.written].join(" ");
    let options = Options::read(args, &valued);
    usage.overwrite(options.values(manual.written));
    let attached = options.values(manual.sent).filter(|value| value.prefix().contains(['@', '<']));
    let sent = attached.chain(options.values("-T -b --upload-file --cookie")).flat_map(Word::operands);
    usage.add(&sent.collect::<Vec<_>>(), Access::Read);
    let url = |word: &Word| {
        // If the host is this machine, an expansion later in the URL cannot send the request elsewhere.
        let host = word.prefix().trim_start_matches("http://").split_once('/').map(|(host, _)| host);
        let stays =
            !word.splits() && host.is_some_and(|host| !host.contains(['@', '\\', '{']) && is_this_machine(host));
        let text = if stays { word.prefix().split('{').next().unwrap_or_default().into() } else { word.spelled() };
        // `curl` expands patterns such as `{a,b}` itself, so a URL with one is not a known address.
        let plain = stays || (!word.has_expansion() && !text.contains(['{', '*']) && !is_stand_in(&text));
        let text = if text.contains("://") { text.into_owned() } else { format!("http://{text}") };
        (plain && text.starts_with("http") && Type::Url.parse(&text).is_ok()).then_some(text)
    };
    usage.urls = options.positional.iter().filter_map(url).collect();
    let saves =
        if program == "curl" { options.has("-O --remote-name") } else { !options.has("-O --output-document --spider") };
    let folder = options.values("-P --directory-prefix").last().map_or(".".into(), Word::spelled);
    // A variable's value, or a folder too long to be one, says nothing of where the files go.
    if saves && (folder.contains("${_}") || folder.len() > MAX_PATH) {
        return usage.add([&Word::UNKNOWN], Access::Write);
    }
    for url in usage.urls.iter().filter(|_| saves) {
        let name = url.split(['?', '#']).next().and_then(|url| url.rsplit('/').next()).filter(|name| !name.is_empty());
        let name = percent_encoding::percent_decode_str(name.unwrap_or("index.html")).decode_utf8_lossy();
        usage.operands.push(Operand::new(&Word::plain(&format!("{folder}/{name}")), Access::Write));
    }
    let known = options.given.iter().all(|(name, _)| among(manual.flags, name) || among(&valued, name));
    // A `--write-out` format can be read from a file (`@`) or write to one (`%output`). Then it is no plain transfer.
    let files = |format: &Word| {
        format.has_expansion() || format.prefix().starts_with('@') || format.spelled().contains("%output")
    };
    if known && !options.values("-w --write-out").any(files) && usage.urls.len() == options.positional.len() {
        // A literal header sends no more than the URL could, so it does not make the request an upload.
        let asks = |name: &str, value: &Word| match value.literal() {
            Some(text) if among(manual.headers, name) => !text.starts_with('@'),
            text => among("-X --request --method", name) && matches!(text, Some("GET" | "HEAD")),
        };
        let sends = |(name, value): &(String, Option<Word>)| {
            among(manual.sent, name) && !value.as_ref().is_some_and(|value| asks(name, value))
        };
        usage.transfer = Some(if options.given.iter().any(sends) { "upload" } else { "download" });
        usage.effect = Effect::Fetches;
    }
}
