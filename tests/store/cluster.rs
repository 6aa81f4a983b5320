//! PostgreSQL servers that one test has to itself.

use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command};

use tempfile::TempDir;

use crate::common::{repo, run};
use crate::rig::Rig;

pub struct Cluster {
    pub port: u16,
    folder: TempDir,
    pooler: Option<Child>,
}

/// Below the range that the system hands out, so that it is still free after a restart.
pub fn free_port() -> u16 {
    let ports = std::iter::repeat_with(|| 10_000 + (getrandom::u32().unwrap() % 10_000) as u16);
    ports.take(100).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

impl Cluster {
    fn empty() -> Cluster {
        Cluster { port: free_port(), folder: tempfile::tempdir().unwrap(), pooler: None }
    }

    pub fn start() -> (Cluster, Rig) {
        let cluster = Cluster::empty();
        let url = cluster.tell(&["init", &cluster.port.to_string()]);
        cluster.tell(&["start"]);
        (cluster, Rig::at(url.trim()))
    }

    pub fn standby_of(primary: &Rig) -> Cluster {
        let cluster = Cluster::empty();
        cluster.tell(&["copy", &cluster.port.to_string(), primary.database.as_ref().unwrap()]);
        cluster.tell(&["start"]);
        cluster
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Adds lines to postgresql.conf.
    pub fn restart_with(&self, settings: &str) {
        let mut file = std::fs::File::options().append(true).open(self.folder().join("data/postgresql.conf")).unwrap();
        writeln!(file, "{settings}").unwrap();
        self.tell(&["restart"]);
    }

    pub fn start_pooler(&mut self, port: u16) {
        self.pooler = Some(self.command(&["pool", &port.to_string()]).spawn().unwrap());
    }

    /// Runs one of the verbs of `.ci/postgres.sh`.
    pub fn tell(&self, args: &[&str]) -> String {
        let ran = run(&mut self.command(args), "");
        assert_eq!(ran.status, 0, "{ran:?}");
        ran.out
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("bash");
        command.arg(repo(".ci/postgres.sh")).arg(self.folder()).args(args).env("WAL_MEGABYTES", "1");
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some(pooler) = &mut self.pooler {
            pooler.kill().and_then(|()| pooler.wait()).ok();
        }
        ["thaw", "stop"].iter().for_each(|order| drop(self.command(&[order]).output()));
    }
}
