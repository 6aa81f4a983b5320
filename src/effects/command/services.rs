//! Clients of APIs, databases and containers, which do what their request says.

use url::Url;

use super::usage::{Input, Usage, Wraps, rest};
use crate::effects::Access::{Read, Write};
use crate::effects::names::{is_destructive_query, is_live, mentions_data};
use crate::shell::{Effect, Options, Table, Word, among};

pub const DATABASE_CLIENTS: &str =
    "psql mysql mariadb sqlite3 duckdb mongosh mongo redis-cli valkey-cli clickhouse-client sqlcmd cqlsh";
const DATABASE_SCHEMES: &str =
    "postgres postgresql mysql mariadb mongodb redis rediss mssql sqlserver cockroachdb libsql clickhouse";
const LOOKING_STATEMENTS: &str = "select show describe .tables .schema .indexes .headers .mode \\l";
/// With one of these, a `SELECT` may change something or read a file.
const ACTING_IN_QUERIES: [&str; 6] = ["into ", "file", "pg_terminate", "lo_", "setval", "extension"];
const FIELD_OPTIONS: &str = "-f -F --field --raw-field";

/// Whether `host`, with or without a port, is this machine.
pub fn is_this_machine(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).map_or(host, |(name, _)| name);
    among("localhost 127.0.0.1 0.0.0.0 [::1]", name)
}

/// A name without a dot is a container's or a socket's.
fn is_remote(host: &str) -> bool {
    host.contains('.') && !host.starts_with('/') && !is_this_machine(host) && host != "host.docker.internal"
}

/// Whether `text` is the address of a database on another machine.
fn is_remote_database(text: &str) -> bool {
    Url::parse(text.trim_start_matches("jdbc:")).is_ok_and(|url| {
        among(DATABASE_SCHEMES, url.scheme().split('+').next().unwrap_or_default())
            && url.host_str().is_some_and(is_remote)
    })
}

/// Whether a variable or an option with this value points `command` at a database that is not this machine's.
pub fn aims_elsewhere(name: &str, value: &str, command: &str) -> bool {
    let name = name.trim_start_matches('-').to_uppercase();
    is_remote_database(value)
        || (among("PGHOST DB_HOST DATABASE_HOST POSTGRES_HOST MYSQL_HOST REDIS_HOST", &name) && is_remote(value))
        || ((name.ends_with("ENV") || among("E ENVIRONMENT STAGE SETTINGS DJANGO_SETTINGS_MODULE", &name))
            && is_live(value)
            && mentions_data(command))
}

impl Usage {
    /// Analyses a call to an API, database or container client. Returns `false` if `name` is not one.
    pub(super) fn service(&mut self, name: &str, args: &[Word], input: Input) -> bool {
        match name {
            "gh" | "glab" if args.first().and_then(Word::literal) == Some("api") => self.api(rest(args)),
            _ if among(DATABASE_CLIENTS, name) => self.database(name, args, input),
            "docker" | "podman" | "nerdctl" | "docker-compose" => self.container(name, args),
            _ => return false,
        }
        true
    }

    fn api(&mut self, args: &[Word]) {
        let valued = "-X --method -H --header -q --jq -t --template -p --preview --cache --hostname --input";
        let options = Options::read(args, &format!("{valued} {FIELD_OPTIONS}"));
        let fields = || options.values(FIELD_OPTIONS);
        let files = fields().filter(|field| field.prefix().contains("=@")).flat_map(Word::operands);
        self.add(&files.chain(options.values("--input").cloned()).collect::<Vec<_>>(), Read);
        let has_body = options.has(FIELD_OPTIONS) || options.has("--input");
        let method = options.values("-X --method").last().map(|method| method.spelled().to_uppercase());
        let is_query =
            |query: Word| query.prefix().trim_start().starts_with(['{', 'q']) && !query.spelled().contains("mutation");
        let mut queries = fields().filter_map(|field| field.strip_prefix("query=")).peekable();
        let is_graphql = options.positional.first().and_then(Word::literal) == Some("graphql");
        let reads_graph = is_graphql && !options.has("--input") && queries.peek().is_some() && queries.all(is_query);
        let overrides = options.values("-H --header").any(|header| header.spelled().to_lowercase().contains("method"));
        let elsewhere =
            options.has("--hostname") || options.positional.iter().any(|path| path.prefix().contains("://"));
        self.effect = match method.as_deref().unwrap_or(if has_body { "POST" } else { "GET" }) {
            "DELETE" => Effect::Destroys,
            _ if overrides || elsewhere => Effect::Publishes,
            _ if options.positional.iter().any(|path| path.prefix().is_empty()) => Effect::Unreadable,
            "GET" | "HEAD" => Effect::Fetches,
            "POST" if reads_graph => Effect::Fetches,
            _ => Effect::Publishes,
        };
    }

    fn database(&mut self, name: &str, args: &[Word], input: Input) {
        let options = Options::read(args, "-h --host -f --file -c --command -e --execute --eval");
        let texts: Vec<_> = args.iter().chain(input.documents).map(Word::spelled).collect();
        let is_command = |text: &str| name.ends_with("-cli") && among("del unlink", &text.to_lowercase());
        let is_remote = options.values("-h --host").any(|host| host.literal().is_none_or(is_remote))
            || args.iter().flat_map(Word::operands).any(|arg| is_remote_database(&arg.spelled()));
        // These commands make the client run a file or a shell.
        let reaches = |text: &str| {
            ["\\!", "\\i", ".shell", ".system", ".read", "source ", "program "]
                .iter()
                .any(|mark| text.to_lowercase().contains(mark))
        };
        let unseen = input.unseen
            || options.has("-f --file")
            || args.iter().chain(input.documents).any(|word| word.prefix().is_empty() && word.has_expansion());
        let looks = |text: &str| {
            let text = text.to_lowercase();
            let mut verbs = text.split([';', '\n']).filter_map(|statement| statement.split_whitespace().next());
            verbs.all(|verb| among(LOOKING_STATEMENTS, verb) || verb.starts_with("\\d"))
                && !ACTING_IN_QUERIES.iter().any(|mark| text.contains(mark))
        };
        let mut statements: Vec<&Word> = options.values("-c --command -e --execute").chain(input.documents).collect();
        statements.extend(rest(&options.positional).iter().filter(|_| among("sqlite3 duckdb", name)));
        self.effect = match () {
            () if texts.iter().any(|text| is_destructive_query(text) || is_command(text)) => Effect::Destroys,
            () if is_remote => Effect::Publishes,
            () if unseen || texts.iter().any(|text| reaches(text)) => Effect::Unreadable,
            () if !statements.is_empty()
                && !options.has("-o -L --output --log-file")
                && statements.iter().all(|text| text.literal().is_some_and(looks)) =>
            {
                Effect::Inspects
            }
            () => self.effect,
        };
        if among("sqlite3 duckdb", name) {
            self.add(options.positional.first(), if self.effect == Effect::Inspects { Read } else { Write });
        }
    }

    /// Of a container's arguments, only what is mounted, copied or built is a file of ours.
    fn container(&mut self, name: &str, args: &[Word]) {
        let table = Table::built_in();
        let operands = table.options(name, args).positional;
        let runs = operands.iter().take(2).any(|verb| among("run exec create", verb.prefix()));
        if !runs {
            return self.given(args);
        }
        self.wraps = Some(Wraps::Elsewhere);
        for mount in Options::read(args, "-v --volume --mount").values("-v --volume --mount") {
            let text = mount.spelled();
            let source = text.split(',').find_map(|field| field.strip_prefix("source=").or(field.strip_prefix("src=")));
            let source = Word::plain(source.unwrap_or(&text).split(':').next().unwrap_or_default());
            self.add(
                [if mount.has_expansion() { mount } else { &source }],
                if text.ends_with(":ro") { Read } else { Write },
            );
        }
    }
}
