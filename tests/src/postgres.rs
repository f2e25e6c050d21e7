//! A real PostgreSQL server on loopback, in a scratch folder.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::{Process, eventually, own_address};

pub const PASSWORD: &str = "s3cret-of-the-role";
/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// The folder of the server's programs: Debian's newest, or else the one on the PATH.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let debian =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin")).max();
    let mut folders =
        debian.into_iter().chain(Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap())));
    folders.find(|folder| folder.join("initdb").exists()).expect("PostgreSQL is not installed; tests/run.sh does that")
});

/// A server with the database `team`, in which the plain role `hcc` owns the schema `hcc` and nothing else.
pub struct Postgres {
    pub address: SocketAddr,
    server: Option<Process>,
    scratch: TempDir,
}

impl Postgres {
    fn unstarted() -> Self {
        let scratch = tempfile::Builder::new().prefix("hcc-pg-").tempdir().unwrap();
        std::os::unix::fs::chown(scratch.path(), geteuid().is_root().then_some(NOBODY), None).unwrap();
        // It has an IP address of its own, so that no other test takes the port while it restarts.
        let address = TcpListener::bind((own_address(), 0)).unwrap().local_addr().unwrap();
        Self { address, server: None, scratch }
    }

    pub fn start() -> Self {
        let mut postgres = Self::unstarted();
        postgres.run(
            "initdb",
            "-D data -U admin --auth-local=trust --auth-host=scram-sha-256 --no-sync --no-locale -E UTF8",
        );
        postgres.append("pg_hba.conf", &format!("host all all {}/8 scram-sha-256", Ipv4Addr::new(127, 0, 0, 0)));
        postgres.restart();
        postgres.sql_in("postgres", "CREATE DATABASE team");
        postgres.sql(&format!("CREATE ROLE hcc LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA hcc AUTHORIZATION hcc"));
        postgres
    }

    /// Starts a standby that streams from this server. Its name there is `standby`.
    pub fn standby(&self) -> Self {
        let mut standby = Self::unstarted();
        let source = format!(
            "host={} port={} user=admin application_name=standby",
            self.folder().display(),
            self.address.port()
        );
        standby.run("pg_basebackup", &format!("-D data -R --checkpoint=fast --no-sync -d '{source}'"));
        standby.restart();
        eventually("the standby streams", || self.sql("SELECT state FROM pg_stat_replication") == "streaming");
        standby
    }

    /// Makes a standby take writes.
    pub fn promote(&self) {
        assert_eq!(self.sql("SELECT pg_promote()"), "t");
    }

    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Returns the role's URL for this server at `address`, which may be a relay's.
    pub fn url_at(address: SocketAddr) -> String {
        format!("postgres://hcc:{PASSWORD}@{address}/team")
    }

    pub fn url(&self) -> String {
        Self::url_at(self.address)
    }

    /// Returns a command that runs as the server's user, in its folder.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/bin:/bin").current_dir(self.folder()).stdin(Stdio::null());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn run(&self, program: &str, line: &str) -> String {
        Process::piped(self.command(PROGRAMS.join(program)).args(shlex::split(line).unwrap())).finish().text()
    }

    /// Adds a line to one of the server's settings files.
    pub fn append(&self, file: &str, line: &str) {
        let path = self.folder().join("data").join(file);
        fs::write(&path, fs::read_to_string(&path).unwrap() + line + "\n").unwrap();
    }

    fn psql(&self, database: &str, sql: &str) -> crate::Outcome {
        let mut psql = self.command(PROGRAMS.join("psql"));
        psql.args(["-XAtq", "-U", "admin", "-d", database, "-p", &self.address.port().to_string(), "-c", sql, "-h"]);
        Process::piped(psql.arg(self.folder())).finish()
    }

    #[track_caller]
    fn sql_in(&self, database: &str, sql: &str) -> String {
        self.psql(database, sql).text().trim().into()
    }

    /// Runs SQL as the administrator, and returns what it selects.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.sql_in("team", sql)
    }

    /// Returns everything that the database holds, as text.
    pub fn dump(&self) -> String {
        let rows = self.sql("SELECT tbl, encode(key, 'escape'), encode(value, 'escape') FROM hcc.rows");
        rows + &self.run("pg_dump", &format!("-U admin -h {} -p {} team", self.folder().display(), self.address.port()))
    }

    /// Stops the server as a crash would, if it runs.
    pub fn crash(&mut self) {
        self.signal_all(Signal::CONT);
        if let Some(mut server) = self.server.take() {
            server.signal(Signal::QUIT);
            eventually("PostgreSQL has stopped", || server.has_exited());
        }
    }

    /// Starts the server with its data, unless it runs.
    pub fn restart(&mut self) {
        if self.server.is_some() {
            return;
        }
        let log = fs::File::options().create(true).append(true).open(self.folder().join("log")).unwrap();
        let mut command = self.command(PROGRAMS.join("postgres"));
        command.args([
            "-D",
            "data",
            "-h",
            &self.address.ip().to_string(),
            "-p",
            &self.address.port().to_string(),
            "-k",
        ]);
        let mut server = Process::start(command.arg(self.folder()).stdout(Stdio::null()).stderr(log));
        eventually("PostgreSQL answers", || {
            assert!(!server.has_exited(), "{}", fs::read_to_string(self.folder().join("log")).unwrap());
            self.psql("postgres", "SELECT").code == Some(0)
        });
        self.server = Some(server);
    }

    /// Returns the ids of the server's process and its children.
    pub fn pids(&self) -> Vec<u32> {
        let Some(pid) = self.server.as_ref().map(Process::pid) else { return Vec::new() };
        let children = Process::piped(self.command("pgrep").args(["-P", &pid.to_string()])).finish().stdout;
        [pid].into_iter().chain(children.lines().map(|child| child.parse().unwrap())).collect()
    }

    /// Sends STOP or CONT to the server and all its children.
    pub fn signal_all(&self, signal: Signal) {
        self.server.iter().for_each(|server| server.signal(signal));
        // A child may have ended meanwhile.
        self.pids().into_iter().for_each(|pid| _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal));
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
