//! Runs child processes, checks their output, and waits for conditions.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::Value;

/// How long [`eventually`] waits. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `holds` is true, and panics if that takes too long.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let end = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < end, "never happened: {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A child process that is killed when it is dropped.
pub struct Process {
    child: Option<Child>,
    lines: Option<BufReader<ChildStdout>>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child: Some(child), lines: None }
    }

    pub fn piped(command: &mut Command) -> Self {
        Self::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))
    }

    fn child(&mut self) -> &mut Child {
        self.child.as_mut().unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
        // A signal takes a moment to reach every thread.
        let is_stopped = |thread: std::fs::DirEntry| {
            std::fs::read_to_string(thread.path().join("status")).map_or(true, |status| status.contains("State:\tT"))
        };
        let threads = || std::fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap().flatten();
        eventually("the process has stopped", || signal != Signal::STOP || threads().all(is_stopped));
    }

    /// Makes the process's writes past this file size fail, as on a full disk. `None` lifts the limit.
    pub fn limit_files_to(&self, bytes: Option<u64>) {
        prlimit(Pid::from_raw(self.pid() as i32), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
    }

    /// Returns a size from the process's `/proc/PID/status`, such as `VmHWM`, in MiB.
    pub fn mebibytes(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn has_exited(&mut self) -> bool {
        self.child().try_wait().unwrap().is_some()
    }

    pub fn read_line(&mut self) -> String {
        if self.lines.is_none() {
            self.lines = self.child().stdout.take().map(BufReader::new);
        }
        let mut line = String::new();
        self.lines.as_mut().unwrap().read_line(&mut line).unwrap();
        line
    }

    pub fn write_line(&mut self, line: &str) {
        writeln!(self.child().stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn close_stdout(&mut self) {
        (self.child().stdout, self.lines) = (None, None);
    }

    /// Writes `input` to the process's stdin and closes it. The process need not read it.
    pub fn feed(mut self, input: &[u8]) -> Self {
        let _ = self.child().stdin.take().unwrap().write_all(input);
        self
    }

    pub fn finish(mut self) -> Outcome {
        let output = self.child.take().unwrap().wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).expect("output is UTF-8");
        Outcome { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// The exit code and the output of a finished process.
#[derive(Debug)]
pub struct Outcome {
    /// The exit code, or `None` if a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts that the process exited 0, and returns its stdout.
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    /// Asserts that a `--json` command succeeded, and returns its `data`.
    #[track_caller]
    pub fn data(self) -> Value {
        let mut envelope: Value = serde_json::from_str(&self.text()).unwrap();
        assert_eq!(envelope["ok"], true);
        envelope["data"].take()
    }

    /// Asserts that a `--json` command failed with this exit code and error code, and returns its `error`.
    #[track_caller]
    pub fn error(self, exit_code: i32, code: &str) -> Value {
        assert_eq!((self.code, self.stdout.as_str()), (Some(exit_code), ""), "{self:?}");
        let mut envelope: Value = serde_json::from_str(&self.stderr).unwrap();
        assert_eq!((&envelope["ok"], &envelope["error"]["code"]), (&false.into(), &code.into()), "{self:?}");
        envelope["error"].take()
    }

    /// Asserts that a hook exited 0 with nothing on stderr. Returns the JSON that it printed, or null.
    #[track_caller]
    pub fn answer(self) -> Value {
        assert_eq!(self.stderr, "");
        let text = self.text();
        if text.is_empty() { Value::Null } else { serde_json::from_str(&text).unwrap() }
    }
}

/// Returns the number in an environment variable that makes a test larger or different, or else `usual`.
pub fn setting<T: std::str::FromStr<Err: std::fmt::Debug>>(name: &str, usual: T) -> T {
    std::env::var(name).map_or(usual, |text| text.parse().unwrap())
}
