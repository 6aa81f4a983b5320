//! Where `curl` and `wget` connect, and whether they send anything.

use super::programs::{Operand, Usage};
use crate::effects::Access;
use crate::effects::paths::MAX_PATH;
use crate::shell::Word;
use crate::shell::{Options, among};
use crate::value::Type;

/// A program's options: those with no value, and those whose value is harmless, is sent, or is a file to write.
struct Manual {
    flags: &'static str,
    harmless: &'static str,
    sent: &'static str,
    written: &'static str,
}

const CURL: Manual = Manual {
    flags: "-s -S -f -L -i -I -v -k -O -N -g -4 -6 -# --silent --show-error --fail --fail-with-body --location --include \
        --head --verbose --insecure --compressed --remote-name --no-buffer --retry-connrefused",
    harmless: "-m -w --max-time --connect-timeout --retry --retry-delay --write-out",
    sent: "-X -H -d -F -T -u -b -A --request --header --data --data-raw --data-binary --data-urlencode --json --form \
        --upload-file --user --cookie --user-agent",
    written: "-o -D -c --output --dump-header --cookie-jar",
};
const WGET: Manual = Manual {
    flags: "-q -c -S --quiet --continue --spider --server-response --no-verbose",
    harmless: "-T -t --timeout --tries",
    sent: "--header --method --post-data",
    written: "-O -P --output-document --directory-prefix",
};

/// Leaves `transfer` unset if an option or a URL cannot be read: it might redirect the connection.
pub fn read(program: &str, args: &[Word], usage: &mut Usage) {
    let manual = if program == "curl" { CURL } else { WGET };
    let valued = [manual.harmless, manual.sent, manual.written].join(" ");
    let options = Options::read(args, &valued);
    usage.add(options.values(manual.written), Access::Write);
    let attached = options.values(manual.sent).filter(|value| value.prefix().contains(['@', '<']));
    let sent = attached.chain(options.values("-T -b --upload-file --cookie")).flat_map(Word::operands);
    usage.add(&sent.collect::<Vec<_>>(), Access::Read);
    let url = |word: &Word| {
        let text = word.spelled();
        // `curl` expands `{a,b}` and `[1-9]` itself.
        let plain = !word.has_expansion() && !text.contains(['{', '*']);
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
    // A format can come from a file, and name one to write.
    let files = |format: &Word| {
        format.has_expansion() || format.prefix().starts_with('@') || format.spelled().contains("%output")
    };
    if known && !options.values("-w --write-out").any(files) && usage.urls.len() == options.positional.len() {
        usage.transfer = Some(if options.has(manual.sent) { "upload" } else { "download" });
    }
}
