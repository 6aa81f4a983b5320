//! Which servers to try and how, from libpq's options.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_postgres::Config;

use super::options::{Options, in_home};
use super::passfile;
use super::tls::Tls;
use crate::store::StoreError;

/// The options that `tokio_postgres` reads as libpq does.
const PASSED_ON: [&str; 9] = [
    "channel_binding",
    "connect_timeout",
    "dbname",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "options",
    "sslnegotiation",
    "tcp_user_timeout",
];

/// How to reach a PostgreSQL database. Printing it never shows the password.
#[derive(Clone)]
pub struct Address {
    pub(super) hosts: Vec<Host>,
    pub(super) target: Target,
    /// What is the same for every host.
    pub(super) config: Config,
    pub(super) tls: Tls,
    passfile: Option<PathBuf>,
    /// Shared with its clones, so that one connection's discovery of a failover moves them all.
    pub(super) primary: Arc<Mutex<Option<Primary>>>,
}

#[derive(Clone, PartialEq)]
pub struct Host {
    /// A name, an IP address, or the folder of a Unix socket.
    pub name: String,
    /// Where to connect, instead of looking the name up.
    pub ip: Option<IpAddr>,
    pub port: u16,
}

/// The writable server that was found last.
pub struct Primary {
    pub host: Host,
    /// When it started, which tells it from another server, or a later run, behind the same name.
    pub started: String,
}

/// The kind of server to look for: libpq's `target_session_attrs`.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    /// A writable one, or else any.
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl FromStr for Address {
    type Err = StoreError;

    fn from_str(url: &str) -> Result<Address, StoreError> {
        let options = Options::read(url)?;
        let hosts = hosts(&options)?;
        let target = match options.get("target_session_attrs") {
            // With several hosts, default to a writable one: during a failover a standby would return stale data.
            None if hosts.len() > 1 => Target::ReadWrite,
            None | Some("any") => Target::Any,
            Some("read-write") => Target::ReadWrite,
            Some("read-only") => Target::ReadOnly,
            Some("primary") => Target::Primary,
            Some("standby") => Target::Standby,
            Some("prefer-standby") => Target::PreferStandby,
            Some(_) => {
                let choices = "any, read-write, read-only, primary, standby or prefer-standby";
                return Err(StoreError::new(format!("`target_session_attrs` is {choices}")));
            }
        };
        let passfile = options.get("passfile").map(PathBuf::from).or_else(|| in_home(".pgpass"));
        let (config, tls) = (config(&options)?, Tls::new(&options)?);
        Ok(Address { hosts, target, config, tls, passfile, primary: Arc::default() })
    }
}

impl Address {
    /// The settings for one host. The password file is read each time, so that a password can be rotated.
    pub(super) fn config_for(&self, host: &Host) -> Config {
        let mut config = self.config.clone();
        if let (None, Some(path), Some(user)) = (config.get_password(), &self.passfile, self.config.get_user()) {
            let name = if host.name == default_host() { "localhost" } else { &host.name };
            let wanted = [name, &host.port.to_string(), self.config.get_dbname().unwrap_or(user), user];
            if let Some(password) = passfile::password(path, wanted) {
                config.password(password);
            }
        }
        config.host(&host.name).port(host.port);
        config
    }
}

impl Host {
    pub fn is_socket(&self) -> bool {
        self.name.starts_with('/')
    }
}

fn hosts(options: &Options) -> Result<Vec<Host>, StoreError> {
    let (names, ips, ports) = (options.list("host"), options.list("hostaddr"), options.list("port"));
    let count = names.len().max(ips.len()).max(1);
    if ![0, count].contains(&names.len()) || ![0, count].contains(&ips.len()) || ![0, 1, count].contains(&ports.len()) {
        return Err(StoreError::new("`host`, `hostaddr` and `port` list different numbers of servers"));
    }
    let mut hosts = Vec::new();
    for index in 0..count {
        let [name, ip, port] = [names.get(index), ips.get(index), ports.get(index).or(ports.first())]
            .map(|item| item.copied().filter(|item| !item.is_empty()));
        hosts.push(Host {
            name: name.or(ip).unwrap_or(default_host()).into(),
            ip: ip.map(str::parse).transpose().map_err(|_| StoreError::new("`hostaddr` is an IP address"))?,
            port: port.map_or(Ok(5432), str::parse).map_err(|_| StoreError::new("a `port` is a number up to 65535"))?,
        });
    }
    match options.get("load_balance_hosts") {
        None | Some("disable") => {}
        Some("random") => hosts.sort_by_cached_key(|_| getrandom::u32().unwrap_or(0)),
        Some(_) => return Err(StoreError::new("`load_balance_hosts` is disable or random")),
    }
    Ok(hosts)
}

/// Where libpq looks: Linux distributions move the socket from /tmp.
fn default_host() -> &'static str {
    let folder = if Path::new("/var/run/postgresql").is_dir() { "/var/run/postgresql" } else { "/tmp" };
    if cfg!(unix) { folder } else { "localhost" }
}

fn config(options: &Options) -> Result<Config, StoreError> {
    let setting = |(name, value): (&str, Option<&str>)| {
        Some(format!("{name}='{}' ", value?.replace('\\', r"\\").replace('\'', r"\'")))
    };
    let renamed = ("keepalives_retries", options.get("keepalives_count"));
    let settings = PASSED_ON.map(|name| (name, options.get(name))).into_iter().chain([renamed]);
    let mut config: Config = settings.filter_map(setting).collect::<String>().parse()?;
    let name = options.get("application_name").or(options.get("fallback_application_name"));
    config.application_name(name.unwrap_or("gatewright"));
    config.user(options.get("user").map_or_else(whoami::username, |user| Ok(user.into())).map_err(StoreError::new)?);
    if let Some(password) = options.get("password") {
        config.password(password);
    }
    Ok(config)
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Host { name, port, .. } = self;
        if name.contains(':') { write!(f, "[{name}]:{port}") } else { write!(f, "{name}:{port}") }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PostgreSQL at {}", self.hosts.iter().map(Host::to_string).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
