//! Finds the server to use among an address's hosts.

use std::error::Error;
use std::net::IpAddr;

use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config};

use super::address::{Address, Host, Primary, Target};
use super::connection::{LIVENESS_TIMEOUT, within};
use crate::store::StoreError;

/// A setting has the source `client` only if it came in the packet that started this backend. A pooler starts its
/// backends itself, and applies each client's name with SET.
const DESCRIBE: &str = "SELECT pg_is_in_recovery(), current_setting('transaction_read_only') = 'on', \
    extract(epoch FROM pg_postmaster_start_time())::text, source = 'client' AND setting = $1, \
    current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII') FROM pg_settings WHERE name = 'application_name'";

/// A server that has answered.
pub struct Backend {
    pub client: Client,
    /// Whether a pooler is in between, which may give each transaction to another backend.
    pub pooled: bool,
    /// See [`Primary::started`].
    pub started: String,
    standby: bool,
    read_only: bool,
}

/// Tries each address of each host in turn, starting with the last primary.
pub async fn connect(address: &Address) -> Result<Backend, StoreError> {
    let timeout = address.config.get_connect_timeout().copied().unwrap_or(LIVENESS_TIMEOUT);
    let last = address.primary.lock().as_ref().map(|primary| primary.host.clone());
    let mut hosts: Vec<&Host> = address.hosts.iter().collect();
    hosts.sort_by_key(|host| Some(*host) != last.as_ref());

    let (mut second_best, mut failures) = (None, Vec::new());
    for host in hosts {
        let mut causes = Vec::new();
        let ips = within(timeout, resolve(host)).await.flatten();
        for ip in ips.inspect_err(|error| causes.push(error.to_string())).unwrap_or_default() {
            match within(timeout, open(address, host, ip)).await.flatten() {
                Ok(backend) if backend.suits(address.target) => {
                    if !backend.read_only {
                        *address.primary.lock() =
                            Some(Primary { host: host.clone(), started: backend.started.clone() });
                    }
                    return Ok(backend);
                }
                Ok(backend) => {
                    causes.push(format!("it is {}", backend.role()));
                    second_best.get_or_insert(backend);
                }
                Err(error) => causes.push(error.to_string()),
            }
        }
        causes.dedup();
        failures.push(format!("{host}: {}", causes.join(", and ")));
    }
    second_best
        .filter(|_| matches!(address.target, Target::Any | Target::PreferStandby))
        .ok_or_else(|| StoreError::connection(format!("cannot connect to PostgreSQL at {}", failures.join("; at "))))
}

impl Backend {
    fn suits(&self, target: Target) -> bool {
        match target {
            Target::Any | Target::ReadWrite => !self.read_only,
            Target::ReadOnly => self.read_only,
            Target::Primary => !self.standby,
            Target::Standby | Target::PreferStandby => self.standby,
        }
    }

    fn role(&self) -> &'static str {
        match (self.standby, self.read_only) {
            (true, _) => "a standby",
            (false, true) => "a read-only primary",
            (false, false) => "a writable primary",
        }
    }
}

/// The IP addresses of a host, or `None` for a Unix socket.
async fn resolve(host: &Host) -> Result<Vec<Option<IpAddr>>, StoreError> {
    if host.ip.is_some() || host.is_socket() {
        return Ok(vec![host.ip]);
    }
    let found = tokio::net::lookup_host((host.name.as_str(), host.port)).await.map_err(StoreError::connection)?;
    Ok(found.map(|socket| Some(socket.ip())).collect())
}

async fn open(address: &Address, host: &Host, ip: Option<IpAddr>) -> Result<Backend, StoreError> {
    let mut config = address.config_for(host);
    match ip {
        Some(ip) => config.hostaddr(ip).ssl_mode(address.tls.mode),
        None => config.ssl_mode(SslMode::Disable).ssl_negotiation(SslNegotiation::Postgres),
    };
    let client = match start(address, &config).await {
        Err(error) if address.tls.may_fall_back && refuses_tls(&error) => {
            start(address, config.ssl_mode(SslMode::Disable)).await.map_err(|_| error)?
        }
        outcome => outcome?,
    };
    let row = client.query_typed_one(DESCRIBE, &[(&config.get_application_name(), Type::TEXT)]).await?;
    if !row.try_get::<_, bool>(4)? {
        return Err(StoreError::new("the database's encoding must be UTF8"));
    }
    let (standby, read_only, started) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
    Ok(Backend { client, pooled: !row.try_get::<_, bool>(3)?, started, standby, read_only })
}

async fn start(address: &Address, config: &Config) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = config.connect(address.tls.connector.clone()).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// Whether the handshake failed, or pg_hba.conf has no line for the connection, as with `hostnossl`.
fn refuses_tls(error: &tokio_postgres::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref());
    cause.is_some_and(|cause| cause.is::<rustls::Error>())
        || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}
