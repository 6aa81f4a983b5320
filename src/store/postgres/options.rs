//! libpq's connection options, gathered from a URL, a service file and the environment, in that order.

use std::collections::BTreeMap;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use crate::store::StoreError;

/// Each of libpq's options, with its variable if it has one.
const OPTIONS: [(&str, &str); 43] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("client_encoding", ""),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssdelegation", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("gsslib", ""),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("krbsrvname", ""),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("max_protocol_version", ""),
    ("min_protocol_version", ""),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("replication", ""),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("service", "PGSERVICE"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcompression", ""),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslpassword", ""),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
];

/// Options that demand something which this driver cannot do, each with the values that demand nothing.
const UNSUPPORTED: [(&str, &[&str]); 8] = [
    ("gssencmode", &["disable", "prefer"]),
    ("min_protocol_version", &["3.0"]),
    ("replication", &["false", "off", "no", "0"]),
    ("require_auth", &[]),
    ("requirepeer", &[]),
    ("sslcertmode", &["allow", "disable"]),
    ("sslcrl", &[]),
    ("sslcrldir", &[]),
];

/// The options that have a value. It has no `Debug`, since one is the password.
#[derive(Default)]
pub struct Options(BTreeMap<&'static str, String>);

impl Options {
    pub fn read(url: &str) -> Result<Options, StoreError> {
        let mut options = Options::from_url(url.trim())?;
        if let Some(service) = options.get("service").map(str::to_owned).or_else(|| variable("PGSERVICE")) {
            options.fill(Options::from_service(&service)?);
        }
        options.fill(Options(OPTIONS.iter().filter_map(|(name, key)| Some((*name, variable(key)?))).collect()));
        if variable("PGREQUIRESSL").is_some_and(|value| value.starts_with('1')) {
            options.0.entry("sslmode").or_insert("require".into());
        }
        match UNSUPPORTED.iter().find(|(name, fine)| options.get(name).is_some_and(|value| !fine.contains(&value))) {
            Some((name, _)) => Err(StoreError::new(format!(
                "what `{name}` asks for is not supported: take it out of the URL, the service and the PG variables"
            ))),
            None => Ok(options),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The items of an option that holds a list. An empty item stands for the default.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).into_iter().flat_map(|list| list.split(',')).map(str::trim).collect()
    }

    /// `postgres://USER:PASSWORD@HOST:PORT,HOST:PORT/DATABASE?NAME=VALUE`, where every part may be left out. A general
    /// URL parser refuses the list of hosts.
    fn from_url(url: &str) -> Result<Options, StoreError> {
        let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"));
        let rest = rest.ok_or(StoreError::new("a database URL looks like postgres://USER:PASSWORD@HOST/DATABASE"))?;
        let (credentials, rest) = split_credentials(rest);
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_port).unzip();
        let ports = if ports.iter().all(|port| port.is_empty()) { String::new() } else { ports.join(",") };

        let mut options = Options::default();
        let hosts = hosts.join(",");
        let parts = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
        for (name, value) in parts {
            options.set(name, &decode(value)?)?;
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or(StoreError::new("an option in the URL has no `=`"))?;
            options.set(&decode(name)?, &decode(value)?)?;
        }
        Ok(options)
    }

    /// The section `[name]` of the user's service file, or else of the system's.
    fn from_service(name: &str) -> Result<Options, StoreError> {
        let own = variable("PGSERVICEFILE").map(PathBuf::from).or_else(|| in_home(".pg_service.conf"));
        let system = PathBuf::from(variable("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into()));
        for text in own.into_iter().chain([system.join("pg_service.conf")]).flat_map(std::fs::read_to_string) {
            let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
            if lines.any(|line| line == format!("[{name}]")) {
                let mut options = Options::default();
                let section = lines.take_while(|line| !line.starts_with('['));
                for line in section.filter(|line| !line.is_empty() && !line.starts_with('#')) {
                    let pair = line.split_once('=');
                    let (key, value) = pair.ok_or(StoreError::new(format!("a line of service `{name}` has no `=`")))?;
                    options.set(key.trim(), value.trim())?;
                }
                return Ok(options);
            }
        }
        Err(StoreError::new(format!("no readable service file defines the service `{name}`")))
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), StoreError> {
        let (name, value) = match (name, value) {
            ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
            ("requiressl", "0") => ("sslmode", "prefer"),
            ("keepalives_retries", _) => ("keepalives_count", value),
            other => other,
        };
        let known = OPTIONS.iter().find(|(known, _)| *known == name);
        let (name, _) = known.ok_or_else(|| StoreError::new(format!("{name:?} is not a connection option")))?;
        if !value.is_empty() {
            self.0.insert(name, value.into());
        }
        Ok(())
    }

    fn fill(&mut self, mut defaults: Options) {
        defaults.0.append(&mut self.0);
        *self = defaults;
    }
}

/// A file in the user's home folder.
pub fn in_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(name))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// People paste passwords that hold `@`, `/` or `?` without encoding them, and no part of one may be taken for a host
/// or an option, which an error would then show. So the credentials end at the last `@` before the options.
fn split_credentials(url: &str) -> (&str, &str) {
    let starts_options = |after: &str| {
        after
            .split_once('=')
            .is_some_and(|(name, _)| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'))
    };
    let end = url.match_indices('?').map(|(at, _)| at).find(|at| starts_options(&url[at + 1..])).unwrap_or(url.len());
    url[..end].rfind('@').map_or(("", url), |at| (&url[..at], &url[at + 1..]))
}

fn split_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn decode(text: &str) -> Result<String, StoreError> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| StoreError::new("the URL is not UTF-8 once decoded: write a `%` as `%25`"))?.into_owned())
}
