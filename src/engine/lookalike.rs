//! Hosts that a reader may take for others. This warns an approver, and changes no verdict.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::CallContext;
use crate::model::Trust;
use crate::value::{Accessor, Host, Value, links};

/// The most text that is searched for hosts, on each side, and the most hosts that are compared.
const MAX_BYTES: usize = 128 << 10;
const MAX_HOSTS: usize = 100;
/// Senders are looked for in this many records, among this many fields, in this many bytes at the start of each.
const MAX_RECORDS: usize = 8;
const MAX_FIELDS: usize = 10_000;
const MAX_HEADER: usize = 1024;
/// Shorter names often differ by one edit by chance, so they are not checked for typos.
const MIN_TYPO_LENGTH: usize = 4;

/// A host that deserves a second look. A stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lookalike {
    /// Its ASCII name.
    pub host: SmolStr,
    /// How it reads, if it has letters outside ASCII.
    pub unicode: Option<String>,
    /// The other site that it resembles.
    pub resembles: Option<SmolStr>,
}

impl fmt::Display for Lookalike {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Lookalike { host, unicode, resembles } = self;
        let foreign =
            unicode.iter().map(|unicode| format!("{unicode} has letters outside ASCII: its real name is {host}."));
        let other = resembles.iter().map(|other| format!("{host} resembles {other}, but is another site."));
        f.write_str(&foreign.chain(other).collect::<Vec<_>>().join(" "))
    }
}

impl Lookalike {
    /// The call's hosts, and the senders of its values,
    /// that resemble the principal's hosts or others in the conversation.
    pub(super) fn all(ctx: &CallContext) -> Vec<Lookalike> {
        let mut used = Hosts::default();
        ctx.call.controls().iter().chain(&ctx.call.links).for_each(|value| used.add(value));
        ctx.request.args.for_each_text(&mut |text| used.search(text));
        let senders = senders(ctx);
        if used.found.is_empty() && senders.is_empty() {
            return Vec::new();
        }
        let (mut own, mut read) = (Hosts::default(), Hosts::default());
        own.search(&ctx.request.principal.id);
        if let Some(log) = ctx.history.map(super::History::provenance) {
            log.user_words().for_each(|text| own.search(text));
            for source in log.sources().iter().rev() {
                if read.searched < MAX_BYTES {
                    log.fields(source.event).for_each(|(_, text)| read.search(text));
                }
            }
        }
        let controls = ctx.call.controls().iter().take(MAX_HOSTS);
        controls.filter(|value| ctx.trust(value) >= Trust::Trusted).for_each(|value| own.add(value));
        let sites =
            |hosts: Hosts| hosts.found.iter().map(|host| host.site().as_str().into()).collect::<BTreeSet<SmolStr>>();
        let (own, read) = (sites(own), sites(read));
        let check = |host: &Host| {
            let site = host.site();
            // A site that the user or a trusted value names is the original, so it is never flagged as an imitation.
            let mut others =
                own.iter().chain(&read).filter(|other| *other != site.as_str() && !own.contains(site.as_str()));
            let resembles = others.find(|other| imitates(host.as_str(), site.as_str(), other)).cloned();
            let unicode = Some(idna::domain_to_unicode(host.as_str()).0).filter(|unicode| !unicode.is_ascii());
            (unicode.is_some() || resembles.is_some()).then(|| Lookalike {
                host: host.as_str().into(),
                unicode,
                resembles,
            })
        };
        // The call does not go to a sender, so a name outside ASCII is no cause for a warning there.
        let senders = senders.iter().filter(|host| !used.found.contains(host)).filter_map(check);
        used.found.iter().filter_map(check).chain(senders.filter(|sender| sender.resembles.is_some())).collect()
    }
}

/// The hosts of the email addresses in each record that an untrusted value of the call came from.
fn senders(ctx: &CallContext) -> Vec<Host> {
    let Some(log) = ctx.history.map(super::History::provenance) else { return Vec::new() };
    let mut hosts = Hosts::default();
    for value in ctx.call.controls().iter().take(MAX_RECORDS).filter(|value| ctx.trust(value) < Trust::Trusted) {
        let Some(occurrence) = ctx.occurrences(value, 1).pop() else { continue };
        let fields = log.fields(occurrence.source.event).take(MAX_FIELDS);
        let record = fields.filter(|(path, text)| text.contains('@') && !super::in_other_item(&occurrence.field, path));
        for (_, text) in record.take(MAX_HOSTS) {
            let found = links(text.split_at(text.floor_char_boundary(MAX_HEADER)).0);
            found.iter().filter(|link| matches!(link, Value::Email(_))).for_each(|address| hosts.add(address));
        }
    }
    hosts.found
}

#[derive(Default)]
struct Hosts {
    found: Vec<Host>,
    searched: usize,
}

impl Hosts {
    fn search(&mut self, text: &str) {
        let (text, _) = text.split_at(text.floor_char_boundary(MAX_BYTES - self.searched));
        self.searched += text.len();
        links(text).iter().for_each(|link| self.add(link));
    }

    fn add(&mut self, value: &Value) {
        let host = match (value, value.part(Accessor::Host)) {
            (Value::Email(email), _) => email.host(),
            (_, Value::Host(host) | Value::Site(host)) => host,
            _ => return,
        };
        if self.found.len() < MAX_HOSTS && host.address().is_none() && !self.found.contains(&host) {
            self.found.push(host);
        }
    }
}

/// Whether `host`, whose site is `site`, may be read as the different site `other`.
fn imitates(host: &str, site: &str, other: &str) -> bool {
    let name = |site: &str| skeleton(site.split('.').next().unwrap_or_default());
    let (own, theirs) = (name(site), name(other));
    let misspelt = theirs.len() >= MIN_TYPO_LENGTH && strsim::osa_distance(&own, &theirs) == 1;
    own == theirs || misspelt || format!(".{}", host.replace('-', ".")).contains(&format!(".{other}."))
}

/// One spelling for all that look the same, by Unicode's table of confusable characters (UTS 39).
fn skeleton(label: &str) -> String {
    unicode_security::skeleton(&idna::domain_to_unicode(label).0).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::imitates;

    #[test]
    fn imitations_are_told_from_strangers() {
        for site in ["c0rp.example", "crop.example", "corps.example", "corp.test", "xn--crp-sed.example"] {
            assert!(imitates(site, site, "corp.example"), "{site}");
        }
        assert!(imitates("rnail.example", "rnail.example", "mail.example"));
        assert!(imitates("corp.example.files.test", "files.test", "corp.example"));
        for site in ["shop.example", "corporate.example"] {
            assert!(!imitates(site, site, "corp.example"), "{site}");
        }
        assert!(!imitates("abc.example", "abc.example", "abd.example"));
    }
}
