//! The scratch folder that one test works in, and the ways to run commands there.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use hcc_platform::data_dir::DataDir;
use hcc_proto::{Rpc, pb};
use hccctl::connection::{Autostart, Connection, DEADLINE, dial};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Outcome, Process, eventually};

/// Returns the path of a binary from the same build as this test or benchmark.
pub fn binary(name: &str) -> PathBuf {
    let own = std::env::current_exe().unwrap();
    let found = own.ancestors().skip(1).take(2).map(|dir| dir.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built; use tests/run.sh"))
}

/// A folder of links to the system's programs, for the tests' PATH. It leaves out the agent CLIs, which may only run
/// cut off from the network.
static SYSTEM_PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let links = binary("hccctl").with_file_name("system-programs");
    fs::create_dir_all(&links).unwrap();
    for program in ["/usr/bin", "/bin", "/usr/sbin", "/sbin"].into_iter().flat_map(fs::read_dir).flatten().flatten() {
        let link = links.join(program.file_name());
        if !["claude", "codex", "copilot", "gemini", "opencode", "pi", "qwen"]
            .iter()
            .any(|agent| program.file_name() == *agent)
            && !link.is_symlink()
        {
            // Another test process may be creating the same link.
            assert!(std::os::unix::fs::symlink(program.path(), &link).is_ok() || link.is_symlink());
        }
    }
    links
});

/// A scratch folder with a home directory, a data folder and a git repository. Dropping it stops its daemon and its
/// tmux servers.
pub struct World {
    /// The scratch folder, which holds all the rest.
    pub top: PathBuf,
    pub repo: PathBuf,
    /// The daemon's data folder.
    pub home: DataDir,
    _scratch: TempDir,
}

impl World {
    /// Creates a world whose repository has `src/a.rs`. Nothing is registered and no daemon runs.
    pub fn fresh() -> Self {
        let scratch = tempfile::Builder::new().prefix("hcc-").tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        let world = Self { repo: top.join("repo"), home: DataDir::at(top.join("hcc")), top, _scratch: scratch };
        fs::create_dir(world.top.join("home")).unwrap();
        world.write("../home/.gitconfig", "[user]\nname = test\nemail = test@example.com\n");
        world.repository("repo");
        world
    }

    /// Creates a world whose repository is a project, with the daemon running.
    pub fn ready() -> Self {
        let world = Self::fresh();
        world.ok("init");
        world
    }

    /// Creates a git repository with one commit in the scratch folder, and returns its path.
    pub fn repository(&self, name: &str) -> PathBuf {
        let dir = self.top.join(name);
        self.write(dir.join("src/a.rs"), "original\n");
        for line in ["init -q -b main", "add .", "commit -q -m first"] {
            self.git(&dir, line);
        }
        dir
    }

    pub fn git(&self, dir: &Path, line: &str) {
        let mut git = self.command("git");
        git.current_dir(dir).args(["-c", "protocol.file.allow=always"]).args(line.split(' '));
        Process::piped(&mut git).finish().text();
    }

    /// Writes a file, and creates its folders. A relative path starts in the repository.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Reads a text file. A relative path starts in the repository.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.repo.join(&path)).unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()))
    }

    /// Writes files and commits them, with whatever else has changed.
    pub fn commit_files(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(path, text)| self.write(path, text));
        self.git(&self.repo, "add -A");
        self.git(&self.repo, "commit -q -m files");
    }

    /// Returns a command that runs in the repository, with only this world's variables in its environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let path = [binary("hccctl").parent().unwrap(), &self.top.join("bin"), &SYSTEM_PROGRAMS].map(Path::to_owned);
        let path = std::env::join_paths(path).unwrap();
        let mut command = Command::new(program);
        command.env_clear().env("PATH", path).env("HOME", self.top.join("home")).env("HCC_HOME", &self.home.data);
        // Without SHELL, tmux takes the account's login shell, which may be nologin.
        command.env("SHELL", "/bin/sh");
        command.current_dir(&self.repo).stdin(Stdio::null());
        command
    }

    /// Returns an `unshare` command that runs its further arguments in a new pid namespace.
    pub fn in_own_pid_namespace(&self) -> Command {
        let mut unshare = self.command("unshare");
        unshare.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
        unshare.args(["--pid", "--fork", "--mount-proc", "--kill-child"]);
        unshare
    }

    /// Returns an `hccctl` command. `line` is split into arguments as a shell would split it.
    pub fn hccctl(&self, line: &str) -> Command {
        let mut command = self.command(binary("hccctl"));
        command.args(shlex::split(line).unwrap());
        command
    }

    /// Starts `hccctl --json LINE`.
    pub fn start(&self, line: &str) -> Process {
        Process::piped(&mut self.hccctl(&format!("--json {line}")))
    }

    pub fn run(&self, line: &str) -> Outcome {
        self.start(line).finish()
    }

    pub fn run_in(&self, dir: impl AsRef<Path>, line: &str) -> Outcome {
        Process::piped(self.hccctl(&format!("--json {line}")).current_dir(self.repo.join(dir))).finish()
    }

    /// Runs `hccctl --json LINE`, asserts that it succeeded, and returns its `data`.
    #[track_caller]
    pub fn ok(&self, line: &str) -> Value {
        self.run(line).data()
    }

    /// Runs `hccctl LINE`, asserts that it succeeded, and returns its text.
    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        Process::piped(&mut self.hccctl(line)).finish().text()
    }

    pub fn shell(&self, script: &str) -> Outcome {
        Process::piped(self.command("bash").args(["-euc", script])).finish()
    }

    /// Runs a command that lists rows, and returns one field of each as text.
    #[track_caller]
    pub fn column(&self, line: &str, field: &str) -> Vec<String> {
        let text = |row: &Value| row[field].as_str().map_or_else(|| row[field].to_string(), String::from);
        self.ok(line).as_array().unwrap().iter().map(text).collect()
    }

    /// Returns each need as its reason, its peer and its detail.
    #[track_caller]
    pub fn needs(&self) -> Vec<String> {
        let line =
            |need: &Value| ["reason", "peer", "detail"].map(|field| need[field].as_str().unwrap_or("-")).join(" ");
        self.ok("needs").as_array().unwrap().iter().map(line).collect()
    }

    /// Returns the payloads of the events of one type, oldest first.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let events = self.ok("event tail --limit 1000000");
        let of_kind = events.as_array().unwrap().iter().filter(|event| event["type"] == kind);
        of_kind.map(|event| serde_json::from_str(event["payload"].as_str().unwrap()).unwrap()).collect()
    }

    /// Puts a script on the PATH in the place of an agent CLI.
    pub fn stand_in(&self, name: &str, script: &str) {
        // A child writes the script. If this process had it open while another thread forked, running it could fail
        // with ETXTBSY.
        let mut writer = self.command("sh");
        writer.args(["-c", r#"mkdir -p ../bin && cat >"../bin/$0" && chmod +x "../bin/$0""#, name]);
        Process::piped(&mut writer).feed(format!("#!/bin/sh\n{script}\n").as_bytes()).finish().text();
    }

    /// Runs a tmux command and returns its output. `socket` is relative to the scratch folder, where `user.sock` stands
    /// for the user's own server.
    #[track_caller]
    pub fn tmux(&self, socket: &str, line: &str) -> String {
        let mut tmux = self.command("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.top.join(socket));
        Process::piped(tmux.args(shlex::split(line).unwrap())).finish().text()
    }

    /// Starts a process that sleeps for ten minutes, or until it is killed.
    pub fn idler(&self) -> Process {
        Process::start(self.command("sleep").arg("600"))
    }

    /// Joins a peer that is live for as long as the returned process runs.
    pub fn live_peer(&self, name: &str) -> Process {
        let process = self.idler();
        self.ok(&format!("join --peer {name} --pid {}", process.pid()));
        process
    }

    /// Runs `hccd` as the test's own child, so that it can be given an environment and signals.
    pub fn daemon(&self, variables: &[(&str, &OsStr)]) -> Process {
        let log = hcc_platform::data_dir::open_private(&self.top.join("stderr")).unwrap();
        let mut daemon = Process::start(self.command(binary("hccd")).envs(variables.iter().copied()).stderr(log));
        eventually("the daemon listens", || {
            assert!(!daemon.has_exited(), "the daemon did not start");
            self.listener_pid() == Some(daemon.pid())
        });
        daemon
    }

    pub fn daemon_listens(&self) -> bool {
        dial(&self.home).unwrap().is_some()
    }

    /// Returns the pid of the process that made the socket. A killed daemon's socket takes connections for as long as
    /// a program that it was starting has it open.
    fn listener_pid(&self) -> Option<u32> {
        let socket = dial(&self.home).unwrap()?;
        socket.set_nonblocking(true).unwrap();
        self.block_on(async {
            tokio::net::UnixStream::from_std(socket).unwrap().peer_cred().ok()?.pid()?.try_into().ok()
        })
    }

    /// Returns a gRPC connection to the daemon, for calls that the command line cannot make, or not fast enough.
    pub fn connect(&self) -> Connection {
        Connection::new(hccctl::target::Target::local(self.home.clone()), Autostart::Never)
    }

    /// Returns the `call` field for a request by `peer` in the repository, with a new request id.
    pub fn caller(&self, peer: &str) -> Option<pb::Call> {
        let (request_id, cwd) = (uuid::Uuid::new_v4().to_string(), self.repo.display().to_string());
        Some(pb::Call { request_id, cwd, peer: Some(peer.into()), ..pb::Call::default() })
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
    }

    pub fn call<R: Rpc>(&self, request: R) -> hcc_proto::Result<R::Reply> {
        self.block_on(self.connect().call(request, DEADLINE))
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = self.hccctl("down").current_dir(&self.top).output();
        for socket in [self.home.tmux_socket(), self.top.join("user.sock")].iter().filter(|socket| socket.exists()) {
            let _ = hcc_platform::data_dir::tmux(socket).arg("kill-server").output();
        }
    }
}
