//! Runs tmux commands. Pane ids start again with each server, so typing into a pane or capturing it first checks, in
//! the same tmux command, that the pane still runs the recorded process.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Stdio,
    sync::LazyLock,
    time::Duration,
};

use hcc_platform::{
    data_dir,
    data_dir::{DataDir, TMUX_REAP},
};
use hcc_proto::{Code, Failure, Result, text::shell_word};
use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use uuid::Uuid;

use crate::{
    domain::{
        peers::Process,
        terminals::{Pane, tmux_session},
    },
    host::{files, pane::Files, process},
};

const TIMEOUT: Duration = Duration::from_secs(5);
/// The pause between a paste and Enter. Agents' prompts treat an Enter that comes with a paste as part of the text.
const BEFORE_ENTER: Duration = Duration::from_millis(150);
/// How long a command gets to exit after the hangup, and after each stronger signal.
const EXIT_WITHIN: Duration = Duration::from_secs(2);
/// What tmux prints instead of acting when the pane is not the recorded one.
const WRONG_PANE: &str = "hcc:not-that-pane";

/// The path of this program. It stays valid when an upgrade has replaced the file.
static OWN_PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let path = std::env::current_exe().unwrap_or_default().display().to_string();
    path.trim_end_matches(" (deleted)").into()
});

async fn run(socket: &Path, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<String> {
    let mut tmux = tokio::process::Command::from(data_dir::tmux(socket));
    tmux.env_clear().envs(passed_on());
    tmux.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let finished = tokio::time::timeout(TIMEOUT, async {
        let mut child = tmux.spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // A write error is ignored, because tmux's own error message says more than a broken pipe.
            let _ = stdin.write_all(input).await;
        }
        child.wait_with_output().await
    });
    let output = finished.await.map_err(failed)?.map_err(|error| failed(format!("{error}; is it installed?")))?;
    if !output.status.success() {
        return Err(failed(String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn failed(why: impl std::fmt::Display) -> Failure {
    Code::TmuxFailed.because(format!("tmux: {why}"))
}

/// Starts a pane that waits for its launch file.
pub async fn start(data_dir: &DataDir, id: Uuid, columns: u32, rows: u32) -> Result<Pane> {
    let config = data_dir
        .create_folder(&data_dir.buffers())
        .and_then(|()| files::replace(data_dir, &data_dir.tmux_config(), include_bytes!("tmux.conf")));
    config.map_err(|error| Failure::io(data_dir.data.display(), error))?;
    let (files, session, socket) = (Files::of(data_dir, id), tmux_session(id), data_dir.tmux_socket());
    let [config, program, launch, output] =
        [&data_dir.tmux_config(), &*OWN_PROGRAM, &files.launch, &files.output].map(|path| path.display().to_string());
    // tmux expands `#` formats and `%` times in this command, so both are escaped.
    let keeper = format!("exec {} --keep-output {}", shell_word(&program), shell_word(&output))
        .replace('#', "##")
        .replace('%', "%%");
    let (target, on_exit) = (format!("={session}:"), format!("detach-client -s ={session}"));
    let [columns, rows] = [(columns, 120), (rows, 40)]
        .map(|(size, usual)| if (10..=1000).contains(&size) { size } else { usual }.to_string());
    let args = [
        &["-f", &config, "new-session", "-d", "-c", "/", "-s", &session, "-x", &columns, "-y", &rows][..],
        &["-P", "-F", PANE_FORMAT, &program, "--become", &launch, ";"],
        &["pipe-pane", "-t", &target, &keeper, ";"],
        &["set-hook", "-t", &target, "pane-died", &on_exit],
    ];
    Ok(parse_pane(&socket, &run(&socket, &args.concat(), b"").await?)?.0)
}

const PANE_FORMAT: &str = "#{pane_id} #{pane_pid} #{pane_current_command}";

/// Returns the pane that has this id, and the name of the program in its foreground.
pub async fn find(socket: &Path, id: &str) -> Result<(Pane, String)> {
    let panes = run(socket, &["list-panes", "-a", "-F", PANE_FORMAT], b"").await?;
    let line = panes.lines().find(|line| line.split(' ').next() == Some(id));
    parse_pane(
        socket,
        line.ok_or_else(|| Code::NotFound.because(format!("tmux has no pane {id}; pane ids look like %3")))?,
    )
}

fn parse_pane(socket: &Path, line: &str) -> Result<(Pane, String)> {
    let mut words = line.trim_end().splitn(3, ' ');
    let (id, running) =
        (words.next().unwrap_or_default(), words.next().and_then(|pid| process::find(pid.parse().ok()?)));
    let process: Process = running.ok_or_else(not_running)?.process;
    Ok((Pane { socket: socket.into(), id: id.into(), process }, words.next().unwrap_or_default().into()))
}

pub fn not_running() -> Failure {
    Code::SessionNotRunning.because("the terminal's command has exited, or its pane is gone")
}

/// Returns tmux arguments that run `then` only if the pane is still the recorded one.
fn if_still(pane: &Pane, then: &str, otherwise: &str) -> Vec<String> {
    let same = format!("#{{==:#{{pane_id}} #{{pane_pid}},{} {}}}", pane.id, pane.process.pid);
    let otherwise = format!("{otherwise}display-message -p {WRONG_PANE}");
    ["if-shell", "-F", "-t", &pane.id, &same, then, &otherwise].map(String::from).into()
}

/// Types text into a pane. It is pasted, so that nothing in it is read as a key's name, a format or a tmux command.
pub async fn type_text(pane: &Pane, text: &str, enter: bool) -> Result<()> {
    if !text.is_empty() {
        paste(pane, text, "-p").await?;
    }
    if enter {
        tokio::time::sleep(BEFORE_ENTER).await;
        paste(pane, "\r", "").await?;
    }
    Ok(())
}

async fn paste(pane: &Pane, text: &str, bracketed: &str) -> Result<()> {
    if !process::is_running(pane.process) {
        return Err(not_running());
    }
    let buffer = format!("hcc-{}", Uuid::new_v4().simple());
    let (then, otherwise) =
        (format!("paste-buffer -d -r {bracketed} -b {buffer} -t {}", pane.id), format!("delete-buffer -b {buffer} ; "));
    let load = ["load-buffer", "-b", &buffer, "-", ";"].map(String::from);
    let said = run(&pane.socket, &[&load[..], &if_still(pane, &then, &otherwise)].concat(), text.as_bytes()).await?;
    if said.contains(WRONG_PANE) { Err(not_running()) } else { Ok(()) }
}

/// Takes a pane out of copy mode, in which it is while scrolled back, and where keys would not reach its command.
pub async fn scroll_to_end(pane: &Pane) -> Result<()> {
    run(&pane.socket, &if_still(pane, &format!("copy-mode -q -t {}", pane.id), ""), b"").await.map(drop)
}

/// Returns the pane's last lines, and its command's exit code if it has exited. Returns `None` if the pane is gone.
pub async fn capture(pane: &Pane, managed_as: Option<Uuid>, lines: u32) -> Option<(String, Option<i32>)> {
    // A managed pane outlasts its command, so it is identified by its session's name.
    let target = managed_as.map_or_else(|| pane.id.clone(), |id| format!("={}:", tmux_session(id)));
    if managed_as.is_none() && !process::is_running(pane.process) {
        return None;
    }
    let then = format!(
        "display-message -p -t {target} '#{{pane_dead_status}}:#{{pane_dead_signal}}' ; capture-pane -p -J -S \
         -{lines} -t {target}"
    );
    let reap = TMUX_REAP.into_iter().chain([";"]).map(String::from).filter(|_| !process::is_running(pane.process));
    let said = run(&pane.socket, &reap.chain(if_still(pane, &then, "")).collect::<Vec<_>>(), b"").await.ok()?;
    let (ending, text) = said.split_once('\n').filter(|(first, _)| *first != WRONG_PANE)?;
    let (status, signal) = ending.split_once(':')?;
    // tmux 3.2 names the signal only in the line that it adds to the pane.
    let in_pane = || text.trim_end().lines().last()?.strip_prefix("Pane is dead (signal ")?.split(',').next();
    let signal =
        signal.parse::<i32>().ok().or_else(|| in_pane().filter(|_| !process::is_running(pane.process))?.parse().ok());
    Some((text.into(), status.parse().ok().or(signal.map(|signal| 128 + signal))))
}

/// Ends a terminal that hcc started, and waits for its command to go.
pub async fn kill_managed(pane: &Pane, id: Uuid) -> Result<()> {
    // The session may be gone already, with its command still running.
    let _ = run(&pane.socket, &["kill-session", "-t", &format!("={}", tmux_session(id))], b"").await;
    for then in [Some(Signal::TERM), Some(Signal::KILL), None] {
        let gone = tokio::time::timeout(EXIT_WITHIN, async {
            while process::is_running(pane.process) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        });
        if gone.await.is_ok() {
            return Ok(());
        }
        then.into_iter().for_each(|signal| crate::host::exits::signal(pane.process, signal));
    }
    Err(Code::BadState.because(format!("pid {} does not end", pane.process.pid)))
}

/// Starts a tmux client that shows the pane on a new pseudo-terminal. The client is killed when it is dropped.
pub fn attach(pane: &Pane, size: pty_process::Size) -> Result<(pty_process::Pty, tokio::process::Child)> {
    if !process::is_running(pane.process) {
        return Err(not_running());
    }
    let (tmux, (pty, its_end)) = (data_dir::tmux(&pane.socket), pty_process::open().map_err(failed)?);
    pty.resize(size).map_err(failed)?;
    let client = pty_process::Command::new("tmux").args(tmux.get_args()).args([
        "-T",
        "RGB",
        "attach-session",
        "-E",
        "-t",
        &pane.id,
    ]);
    let client = client.current_dir(tmux.get_current_dir().unwrap_or("/".as_ref())).env_clear().envs(passed_on());
    Ok((pty, client.env("TERM", "xterm-256color").kill_on_drop(true).spawn(its_end).map_err(failed)?))
}

/// Returns the only variables that tmux gets. A tmux server keeps the environment that started it, and the daemon may
/// have inherited an agent's.
fn passed_on() -> impl Iterator<Item = (&'static str, std::ffi::OsString)> {
    ["PATH", "HOME"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)))
}
