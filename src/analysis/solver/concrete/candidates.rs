//! Spellings that may match the items that a value has to match. Each is checked by the real matcher afterwards.

use ipnet::IpNet;

use super::overlap::Item;
use crate::value::path::Root;
use crate::value::pattern::glob::{Glob, Step};
use crate::value::pattern::host::HostItem;
use crate::value::pattern::path::PathItem;
use crate::value::pattern::url::{Port, UrlItem};
use crate::value::{Accessor, Type};

/// Spellings, the plainest first.
pub type Spellings<'a> = Box<dyn Iterator<Item = String> + 'a>;

/// How many items are combined with each other.
const MAX_COMBINED: usize = 8;

/// What is known of a value.
pub struct Seeds<'a> {
    /// A word that no other value of the call has.
    pub fresh: String,
    /// Items of the patterns that it matches.
    pub items: Vec<Item<'a>>,
    /// A few items of each of those patterns, to combine with the others.
    pub few: Vec<Item<'a>>,
    /// Texts that it has to contain.
    pub inside: Vec<String>,
    /// Spellings that suit one of its parts.
    pub parts: Vec<(Accessor, String)>,
}

impl<'a> Seeds<'a> {
    /// Spellings of a value of type `shape`.
    pub fn spellings(self, shape: &Type) -> Spellings<'a> {
        let shape = shape.clone();
        let seeds = std::rc::Rc::new(self);
        let items: Vec<Option<Item>> = seeds.items.iter().copied().map(Some).chain([None]).collect();
        let few: Vec<Option<Item>> = seeds.few.iter().take(MAX_COMBINED).copied().map(Some).chain([None]).collect();
        let rounds = items.into_iter().map(|item| (item, false)).chain(few.into_iter().map(|item| (item, true)));
        Box::new(rounds.flat_map(move |(item, varied)| seeds.of(&shape, item, varied)))
    }

    /// The plainest spelling of `item`, or with `varied` many.
    fn of(&self, shape: &Type, item: Option<Item>, varied: bool) -> Vec<String> {
        let fresh = &self.fresh;
        let most = if varied { usize::MAX } else { 1 };
        let all = |choices: &[Vec<String>]| {
            product(choices.iter().map(|choices| choices.iter().take(most).cloned().collect()))
        };
        let texts = |texts: &[&str]| texts.iter().map(|text| (*text).to_owned()).collect::<Vec<_>>();
        match (shape, item) {
            (Type::Email, _) => {
                let own = if let Some(Item::Email(item)) = item { Some(item) } else { None };
                let items = own.into_iter().chain(
                    self.few.iter().filter_map(|item| if let Item::Email(item) = item { Some(*item) } else { None }),
                );
                let items: Vec<_> = items.take(MAX_COMBINED).collect();
                let locals = items.iter().flat_map(|item| self.globs(&item.local)).chain(self.globs(&Glob::new("*")));
                let hosts = self.hosts(items.iter().map(|item| &item.domain));
                all(&[locals.collect(), texts(&["", "+tag"]), texts(&["@"]), hosts])
            }
            (Type::Host, Some(Item::Host(item))) => self.hosts([item]).into_iter().take(most).collect(),
            (Type::Host, _) => self.hosts([]).into_iter().take(most).collect(),
            (Type::Url, _) => all(&self.url_pieces(if let Some(Item::Url(item)) = item { Some(item) } else { None })),
            (Type::Path, Some(Item::Path(item))) => self.paths(item.root, &item.steps).into_iter().take(most).collect(),
            (Type::Path, _) => {
                self.paths(None, &[Step::Run]).into_iter().chain(texts(&["$FOLDER", "*"])).take(most).collect()
            }
            (Type::Command, Some(Item::Command(steps))) => {
                let lines = self
                    .segments(steps)
                    .into_iter()
                    .map(|words| words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "));
                let before = texts(&["", "sudo ", "/bin/", "watch "]);
                let after = texts(&["", " --verbose", " $MORE", " \"$MORE\"", " > out.txt"]);
                all(&[before, lines.collect(), after])
            }
            (Type::Command, _) => {
                let inside = self.inside.iter().map(|text| format!(" {text}")).collect::<String>();
                all(&[vec![fresh.clone(), "$PROGRAM".to_owned()], vec![inside, String::new()]])
            }
            (Type::Account, Some(Item::Account(glob))) => {
                all(&[texts(&["", "-"]), self.globs(glob), texts(&["", "-"])])
            }
            (Type::Phone, _) => {
                let serial = format!("55501{:0>2}", fresh.trim_start_matches(char::is_alphabetic));
                let own = if let Some(Item::Text(glob)) = item { Some(glob.pieces()) } else { None };
                let fillers = [serial.clone(), format!("+1202{serial}"), format!("+4930{serial}"), "1".to_owned()];
                fillers.into_iter().map(|filler| own.map_or(filler.clone(), |pieces| pieces.join(&filler))).collect()
            }
            (Type::Sql, _) => vec![format!("SELECT '{fresh}'")],
            (Type::Bool, _) => texts(&["false", "true"]),
            (_, Some(Item::Text(glob))) => self.globs(glob).into_iter().take(most).collect(),
            _ => self
                .globs(&Glob::new("*"))
                .into_iter()
                .chain(texts(&["two words", "[]", "12345", "", "a@a.example", "a.example"]))
                .take(most)
                .collect(),
        }
    }

    /// `glob` with each of several texts in place of its wildcards.
    fn globs(&self, glob: &Glob) -> Vec<String> {
        let inside = [self.inside.join(" "), self.inside.concat()].into_iter().filter(|text| !text.is_empty());
        let others = self.few.iter().take(MAX_COMBINED).flat_map(|item| match item {
            Item::Text(glob) | Item::Account(glob) => vec![*glob],
            Item::Email(item) => vec![&item.local],
            Item::Path(PathItem { steps, .. }) | Item::Url(UrlItem { path: steps, .. }) => {
                steps.iter().rev().take(2).filter_map(Step::glob).collect()
            }
            _ => Vec::new(),
        });
        let names = self.part(Accessor::Name).flat_map(|name| [format!("{}/{name}", self.fresh), name]);
        let fillers = inside
            .chain(names)
            .chain([self.fresh.clone(), String::new()])
            .chain(others.map(|glob| glob.pieces().concat()));
        distinct(fillers.map(|filler| glob.pieces().join(&filler)))
    }

    /// Candidate segments for `steps`, with various texts for each `*` and various sequences for each [`Step::Run`].
    fn segments(&self, steps: &[Step]) -> Vec<Vec<String>> {
        let spell = |steps: &[Step], choice: usize, run: &[String]| -> Vec<String> {
            let one = |glob| self.globs(glob).into_iter().take(choice + 1).next_back();
            steps
                .iter()
                .flat_map(|step| step.glob().map_or_else(|| run.to_vec(), |glob| one(glob).into_iter().collect()))
                .collect()
        };
        let others = self.few.iter().take(MAX_COMBINED).filter_map(|item| match item {
            Item::Path(item) => Some(item.steps.as_slice()),
            Item::Url(item) => Some(item.path.as_slice()),
            Item::Command(steps) => Some(*steps),
            _ => None,
        });
        let others = others.filter(|other| *other != steps).map(|other| spell(other, 0, &[]));
        let endings =
            others.flat_map(|other| (0..other.len()).map(move |from| other.iter().skip(from).cloned().collect()));
        let fresh = self.fresh.clone();
        let runs = [vec![fresh.clone()], Vec::new(), vec![fresh.clone(), fresh]];
        let inside = (!self.inside.is_empty()).then(|| self.inside.clone());
        let endings: Vec<Vec<String>> = endings.collect();
        // Many programs run the words after `--exec`, so try that as a way to match two command patterns at once.
        let launched = endings.iter().filter(|_| matches!(self.few.first(), Some(Item::Command(_))));
        let launched = launched.map(|words| [&["--exec".to_owned()], words.as_slice()].concat());
        let runs: Vec<Vec<String>> =
            inside.into_iter().chain(runs).chain(endings.iter().cloned()).chain(launched).collect();
        distinct((0..6).flat_map(|choice| runs.iter().map(move |run| spell(steps, choice, run))))
    }

    fn part(&self, accessor: Accessor) -> impl Iterator<Item = String> {
        self.parts.iter().filter(move |(of, _)| *of == accessor).map(|(_, text)| text.clone())
    }

    fn hosts<'h>(&self, items: impl IntoIterator<Item = &'h HostItem>) -> Vec<String> {
        let fresh = &self.fresh;
        let named = items.into_iter().flat_map(|item| match item {
            HostItem::Any => Vec::new(),
            HostItem::Exact(name) => vec![name.to_string()],
            HostItem::Below(suffix) => vec![format!("{fresh}{suffix}"), format!("{fresh}.{fresh}{suffix}")],
            HostItem::Labels(steps) => self.segments(steps).iter().map(|labels| labels.join(".")).collect(),
            HostItem::Range(range) => {
                let middles = range.subnets((range.prefix_len() + 2).min(range.max_prefix_len())).into_iter().flatten();
                let ends = |range: IpNet| range.hosts().take(1).chain([range.broadcast(), range.network()]);
                middles.flat_map(ends).map(|address| address.to_string()).collect()
            }
        });
        let named: Vec<String> = named.collect();
        let sites = self.part(Accessor::Site).flat_map(|site| [format!("{fresh}.{site}"), site]);
        // Disguised IPv4 addresses, which match a pattern only when it is used as a deny list.
        let disguised = named.iter().filter(|host| host.parse::<std::net::Ipv4Addr>().is_ok()).take(1);
        let disguised = disguised.flat_map(|address| [format!("64:ff9b::{address}"), format!("0{address}")]);
        let rest = [format!("{fresh}.example"), "localhost".to_owned(), "192.0.2.1".to_owned()];
        let inside = self.inside.iter().map(|text| format!("{text}.example"));
        distinct(
            self.part(Accessor::Host)
                .chain(named.iter().cloned())
                .chain(sites)
                .chain(rest)
                .chain(disguised)
                .chain(inside),
        )
    }

    fn url_pieces(&self, item: Option<&UrlItem>) -> [Vec<String>; 5] {
        let others = self.few.iter().filter_map(|item| if let Item::Url(item) = item { Some(*item) } else { None });
        let items: Vec<&UrlItem> = item.into_iter().chain(others).take(MAX_COMBINED).collect();
        let stated =
            items.iter().filter_map(|item| item.scheme.as_deref()).filter(|scheme| *scheme != "*").map(str::to_owned);
        let schemes = self.part(Accessor::Scheme).chain(stated).chain(["https", "http", "", "ftp"].map(str::to_owned));
        let schemes = schemes.map(|scheme| if scheme.is_empty() { scheme } else { scheme + "://" });
        let hosts = self.hosts(items.iter().map(|item| &item.host));
        let hosts = hosts.into_iter().map(|host| if host.contains(':') { format!("[{host}]") } else { host });
        let stated = items
            .iter()
            .filter_map(|item| if let Port::Exact(port) = item.port { Some(format!(":{port}")) } else { None });
        let ports = stated.chain([String::new(), ":8443".to_owned()]);
        let own = self.segments(item.map_or(&[Step::Run], |item| &item.path));
        let own: Vec<String> = own.iter().map(|segments| segments.join("/")).collect();
        let paths =
            self.part(Accessor::Path).chain(own.iter().cloned()).chain(own.first().map(|path| path.to_uppercase()));
        let paths = paths.map(|path| format!("/{}", path.trim_start_matches('/')));
        let stated = items.iter().filter_map(|item| item.query.as_ref()).flat_map(|glob| self.globs(glob));
        let queries = self.part(Accessor::Query).chain(stated).chain([String::new(), format!("q={}", self.fresh)]);
        let queries = queries.map(|query| if query.is_empty() { query } else { format!("?{query}") });
        [distinct(schemes), distinct(hosts), distinct(ports), distinct(paths), distinct(queries)]
    }

    fn paths(&self, root: Option<Root>, steps: &[Step]) -> Vec<String> {
        let start = match root {
            Some(Root::Posix) | None => "/",
            Some(Root::Home) => "~/",
            Some(_) => "",
        };
        let all = self.segments(steps);
        let whole = all.iter().map(|segments| format!("{start}{}", segments.join("/")));
        // Paths whose match may be unknown: in upper case, below another folder, or relative.
        let unsure = all.iter().take(3).flat_map(|segments| {
            let path = segments.join("/");
            let endings = (0..segments.len()).filter_map(|from| Some(segments.get(from..)?.join("/")));
            [format!("{start}{}", path.to_uppercase()), format!("/{}/{path}", self.fresh)].into_iter().chain(endings)
        });
        distinct(whole.chain(unsure))
    }
}

/// `word` as a shell reads one word.
pub fn quoted(word: &str) -> String {
    let plain = word.chars().all(|c| c.is_alphanumeric() || "_-./:@%+,=~$*".contains(c));
    if plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn distinct<T: PartialEq>(all: impl Iterator<Item = T>) -> Vec<T> {
    all.fold(Vec::new(), |mut kept, one| {
        kept.extend((!kept.contains(&one)).then_some(one));
        kept
    })
}

/// The concatenations of one text from each list, ordered by how few of the texts are not their list's first.
fn product(lists: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    const MOST: usize = 2000;
    let joined = lists.fold(vec![(0, String::new())], |starts, list| {
        let longer = |(strays, start): &(usize, String)| {
            list.iter()
                .enumerate()
                .map(|(choice, text)| (strays + usize::from(choice > 0), format!("{start}{text}")))
                .collect::<Vec<_>>()
        };
        let mut joined: Vec<(usize, String)> = starts.iter().flat_map(longer).collect();
        joined.sort_by_key(|(strays, _)| *strays);
        joined.truncate(MOST);
        joined
    });
    joined.into_iter().map(|(_, text)| text).collect()
}
