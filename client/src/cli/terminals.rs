//! `peer` and `inject`: start, open, read and type into peers' tmux terminals.

use std::{
    convert::Infallible,
    ffi::OsString,
    io::IsTerminal,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
    time::Duration,
};

use hcc_platform::data_dir;
use hcc_proto::{Code, Failure, Result, pb};
use serde_json::json;

use crate::{
    ancestors, args,
    args::Body,
    cli::worktrees::Worktree,
    environment,
    environment::variable,
    ops::client::{ALL, Client},
    output,
    output::Output,
    providers,
    providers::Resume,
    text::table::{ago, table},
};

/// How many of a terminal's last lines are printed if its command ends while it is open.
const LAST_LINES: u32 = 40;
const REAP_EVERY: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Start an agent, or any command, in a terminal that outlives this one and the daemon
    Start(Start),
    /// Open a peer's managed terminal here; Ctrl-\ leaves it. Or make an existing tmux pane its terminal
    Attach(Attach),
    /// Stop typing into a peer's terminal. It runs on, unless you add --kill
    Stop {
        /// The peer
        peer: String,
        /// End it, with all that it has started. Only a terminal that hcc started can be ended
        #[arg(long)]
        kill: bool,
        /// Also remove the worktree that `peer start --worktree` made, unless it holds uncommitted or unmerged work
        #[arg(long, requires = "kill")]
        remove_worktree: bool,
    },
    /// List the terminals
    List,
    /// Print a terminal's recent text
    Tail {
        /// The peer
        peer: String,
        /// This many lines
        #[arg(long, default_value = "50", value_name = "N", value_parser = args::limit)]
        lines: usize,
    },
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        match self {
            Self::Start(start) => start.run(client).await,
            Self::Attach(attach) => attach.run(client).await,
            Self::Stop { peer, remove_worktree: true, .. } => kill_and_remove_worktree(client, peer).await,
            Self::Stop { peer, kill, .. } => {
                client.call(pb::StopTerminalRequest { terminal: peer, kill, ..Default::default() }).await.map(described)
            }
            Self::List => {
                let terminals = client.list(pb::ListTerminalsRequest::default(), ALL).await?.rows;
                let row = |terminal: &pb::Terminal| {
                    let pb::Terminal { peer_id, kind, r#type, status, command, .. } = terminal.clone();
                    [peer_id, kind, r#type, status, terminal.pid.to_string(), ago(terminal.created_at), command]
                };
                Ok(Output::new(
                    &terminals,
                    table(["PEER", "KIND", "TYPE", "STATUS", "PID", "STARTED", "COMMAND"], terminals.iter().map(row)),
                ))
            }
            Self::Tail { peer, lines } => {
                let tail = client
                    .call(pb::TailTerminalRequest {
                        call: None,
                        terminal: peer,
                        lines: lines.try_into().unwrap_or(u32::MAX),
                    })
                    .await?;
                Ok(Output::new(&tail, &tail.text))
            }
        }
    }
}

async fn kill_and_remove_worktree(client: &mut Client, peer: String) -> Result<Output> {
    let worktree = Worktree::of(client.call(pb::IdentifyRequest::default()).await?.root.as_ref(), &peer).await?;
    let untouched =
        |failure: Failure| failure.code.because(format!("{}. Nothing was stopped or removed", failure.message));
    // The terminal may have ended and been cleared away before its worktree.
    let status = match client.call(pb::GetTerminalRequest { call: None, terminal: peer.clone() }).await {
        Err(failure) if failure.code == Code::NotFound => None,
        found => Some(found?.status),
    };
    let is_running = matches!(status.as_deref(), Some("running" | "detached"));
    worktree.check_removable(client, is_running).await.map_err(untouched)?;
    let stop = pb::StopTerminalRequest { terminal: peer.clone(), kill: true, ..Default::default() };
    let terminal = if status.is_some() { Some(client.call(stop).await?) } else { None };
    terminal.iter().flat_map(|terminal| &terminal.warning).for_each(|warning| output::remark(warning));
    // The agent may have written or committed until it was ended.
    let kept = |failure: Failure| failure.code.because(format!("{}. The worktree stays", failure.message));
    worktree.check_removable(client, is_running).await.map_err(kept)?;
    worktree.remove().await.map_err(kept)?;
    let (data, top) =
        (terminal.map_or(json!({"peer_id": peer}), |terminal| json!(terminal)), worktree.top.to_string_lossy());
    Ok(Output::new(
        output::with(data, json!({"removed_worktree": top})),
        format!("{peer} is stopped, and {top} is removed. Its branch stays"),
    ))
}

fn described(terminal: pb::Terminal) -> Output {
    let warning = terminal.warning.as_ref().map(|warning| format!("\nwarning: {warning}")).unwrap_or_default();
    Output::new(
        &terminal,
        format!(
            "the terminal of {} is {} (pid {}): {}{warning}",
            terminal.peer_id, terminal.status, terminal.pid, terminal.command
        ),
    )
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("earlier").args(["resume", "last"]))]
pub struct Start {
    /// The peer's name
    peer: String,
    /// An agent CLI such as claude, which is then also the command [default: from the command or the name, else shell]
    #[arg(long)]
    kind: Option<String>,
    /// What it does
    #[arg(long, default_value = "peer")]
    role: String,
    /// Where it starts [default: the project's root]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Start it in a git worktree of its own, beside the checkout. Put this after PEER [default branch: PEER]
    #[arg(long, value_name = "BRANCH", conflicts_with = "cwd")]
    worktree: Option<Option<String>>,
    /// Resume this session of the agent
    #[arg(long, value_name = "SESSION")]
    resume: Option<String>,
    /// Resume its latest session
    #[arg(long, visible_alias = "continue")]
    last: bool,
    /// Go on from that session in a new one
    #[arg(long, requires = "earlier")]
    fork: bool,
    /// Replace the peer's terminal, and start even though the peer or session runs elsewhere
    #[arg(long)]
    force: bool,
    /// If the peer's terminal runs with another environment than yours, replace it; else keep it
    #[arg(long)]
    restart_env: bool,
    /// The command and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Start {
    async fn run(self, client: &mut Client) -> Result<Output> {
        let by_name = || self.kind.as_deref().or(self.peer.split('-').next()).and_then(providers::named);
        let mut argv = self.command.clone();
        if argv.is_empty() {
            argv.push(
                by_name()
                    .map(|provider| provider.name().into())
                    .or(variable("SHELL"))
                    .unwrap_or_else(|| "sh".into())
                    .into(),
            );
        }
        let provider = providers::of_program(&argv[0]);
        if let Some(resume) = self.resume.as_deref().map(Resume::Session).or(self.last.then_some(Resume::Latest)) {
            let arguments = provider.or_else(by_name).and_then(|provider| provider.resume_arguments(resume, self.fork));
            let refusal = || match provider.or_else(by_name) {
                Some(provider) => Code::BadArgs.because(format!("{} cannot fork that session", provider.title())),
                None => Code::BadArgs.because(format!("only {} resume a session", providers::NAMES)),
            };
            argv.extend(arguments.ok_or_else(refusal)?.into_iter().map(OsString::from));
        }
        let mut cwd = match &self.cwd {
            Some(cwd) => environment::absolute(cwd)?,
            None => client.call(pb::IdentifyRequest::default()).await?.root,
        };
        which::which_in(&argv[0], std::env::var_os("PATH"), &cwd)
            .map_err(|error| Code::NotFound.because(format!("{}: {error}", argv[0].display())))?;
        if let Some(branch) = &self.worktree {
            let worktree = Worktree::of(cwd.as_ref(), &self.peer).await?;
            worktree.make(branch.as_deref()).await?;
            cwd = environment::absolute(&worktree.project_dir)?;
        }
        // If no command or session was given, a terminal that `peer stop` left running is used again.
        let old = client.call(pb::GetTerminalRequest { call: None, terminal: self.peer.clone() }).await;
        let reuse = self.command.is_empty()
            && argv.len() == 1
            && old.is_ok_and(|old| old.status == "detached" && (self.worktree.is_none() || old.cwd == cwd));
        let request = pb::StartTerminalRequest { reuse, ..start_request(argv, cwd) };
        let kind = self.kind.unwrap_or(request.kind.clone());
        let (peer, role, force, restart_env) = (Some(self.peer), Some(self.role), self.force, self.restart_env);
        client
            .patiently()
            .call(pb::StartTerminalRequest { peer, kind, role, force, restart_env, ..request })
            .await
            .map(described)
    }
}

/// Builds a request to start `argv` with this process's environment, umask, open-file limit and terminal size.
pub fn start_request(argv: Vec<OsString>, cwd: String) -> pb::StartTerminalRequest {
    let provider = providers::of_program(&argv[0]);
    let resumes =
        provider.and_then(|provider| Some(provider.session(&provider.resumed_by(&providers::lossy(&argv[1..]))?)));
    let argv = provider.map_or(argv.clone(), |provider| provider.launched(argv));
    let entry = |(name, value): (OsString, OsString)| [name.into_vec(), value.into_vec()].join(&b'=');
    // The umask can only be read by setting it, so it is set back at once.
    let umask = rustix::process::umask(rustix::fs::Mode::empty());
    rustix::process::umask(umask);
    let launch = pb::Launch {
        argv: argv.into_iter().map(OsString::into_vec).collect(),
        environment: std::env::vars_os().map(entry).collect(),
        cwd,
        #[cfg_attr(target_os = "linux", expect(clippy::useless_conversion, reason = "it has 16 bits on macOS"))]
        umask: umask.as_raw_mode().into(),
        open_files: rustix::process::getrlimit(rustix::process::Resource::Nofile).current,
    };
    let size = rustix::termios::tcgetwinsize(std::io::stdout()).map(|size| (size.ws_col.into(), size.ws_row.into()));
    let ((width, height), kind) =
        (size.unwrap_or_default(), provider.map_or("shell", |provider| provider.name()).into());
    pb::StartTerminalRequest { kind, launch: Some(launch), resumes, width, height, ..Default::default() }
}

#[derive(clap::Args)]
pub struct Attach {
    /// The peer
    peer: String,
    /// The pane, such as %3, on the tmux server that you are in [default: this one, if the peer has no managed
    /// terminal]
    #[arg(long)]
    pane: Option<String>,
    /// What runs in the pane
    #[arg(long)]
    kind: Option<String>,
    /// What it does
    #[arg(long)]
    role: Option<String>,
    /// Where it works [default: the project's root]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Replace the peer's pane, or take this one from another peer
    #[arg(long)]
    force: bool,
}

impl Attach {
    async fn run(self, client: &mut Client) -> Result<Output> {
        let Self { peer, pane, kind, role, cwd, force } = self;
        let known = client.call(pb::GetTerminalRequest { call: None, terminal: peer.clone() }).await;
        if let Some(terminal) = known.as_ref().ok().filter(|terminal| pane.is_none() && terminal.tmux_session.is_some())
        {
            return open(client, terminal).await.map(Output::Exit);
        }
        let Some(pane) = pane.or(variable("TMUX_PANE")) else {
            return Err(Code::BadArgs.because(format!(
                "{peer} has no managed terminal to open; to give it a tmux pane, name one with --pane"
            )));
        };
        let default_socket = || {
            format!(
                "{}/tmux-{}/default",
                variable("TMUX_TMPDIR").unwrap_or("/tmp".into()),
                rustix::process::getuid().as_raw()
            )
        };
        let socket = variable("TMUX")
            .and_then(|tmux| tmux.rsplitn(3, ',').last().map(String::from))
            .unwrap_or_else(default_socket);
        let (socket, cwd) =
            (environment::absolute(socket.as_ref())?, cwd.as_deref().map(environment::absolute).transpose()?);
        client
            .call(pb::AdoptTerminalRequest { call: None, peer, socket, pane, kind, role, cwd, force })
            .await
            .map(described)
    }
}

/// Attaches to a managed terminal until the user detaches or its command ends. Returns 0 after a detach, and otherwise
/// the command's exit code.
pub async fn open(client: &mut Client, terminal: &pb::Terminal) -> Result<u8> {
    if !std::io::stdin().is_terminal() {
        return Err(Code::BadArgs.because("only a terminal can open another; `hccctl peer tail` prints its text"));
    }
    let mut tmux = tokio::process::Command::from(data_dir::tmux(Path::new(&terminal.socket)));
    tmux.args([
        "attach-session",
        "-t",
        &format!("={}", terminal.tmux_session()),
        ";",
        "if-shell",
        "-F",
        "#{pane_dead}",
        "detach-client",
    ]);
    tokio::select! {
        attached = tmux.status() => drop(attached.map_err(|error| Failure::io("tmux", error))?),
        never = reap_after_exit(terminal) => match never {},
    }

    let last =
        client.call(pb::TailTerminalRequest { call: None, terminal: terminal.id.clone(), lines: LAST_LINES }).await?;
    let Some(exit_code) = last.exit_code else {
        output::remark(&format!("{0} goes on in the background; `hccctl peer attach {0}` opens it again", last.peer));
        return Ok(0);
    };
    // Print the last lines before the pane is closed, since they may hold an error or say how to resume the session.
    Output::new((), last.text).print(false)?;
    // What the agent has left in the background stays, as it would without hcc.
    client
        .call(pb::StopTerminalRequest { call: None, terminal: terminal.id.clone(), kill: true, keep_background: true })
        .await?;
    Ok(exit_code as u8)
}

/// Keeps prompting tmux to reap the terminal's command once that has exited. tmux detaches its client
/// when it learns of the exit, but it can miss that exit.
async fn reap_after_exit(terminal: &pb::Terminal) -> Infallible {
    ancestors::wait_for_exit(terminal.pid).await;
    loop {
        tokio::time::sleep(REAP_EVERY).await;
        let _ = tokio::process::Command::from(data_dir::tmux(Path::new(&terminal.socket)))
            .args(data_dir::TMUX_REAP)
            .output()
            .await;
    }
}

#[derive(clap::Args)]
pub struct Inject {
    /// The peer
    #[arg(value_name = "PEER", required_unless_present = "peer")]
    whose: Option<String>,
    /// The text, or - for stdin
    #[arg(value_name = "TEXT")]
    words: Vec<String>,
    /// The same as PEER
    #[arg(long)]
    peer: Option<String>,
    /// The same as TEXT
    #[arg(long, value_name = "TEXT")]
    body: Option<Body>,
    /// Do not press Enter after it
    #[arg(long)]
    no_enter: bool,
}

impl Inject {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let mut words = self.whose.into_iter().chain(self.words);
        let peer = self.peer.or_else(|| words.next()).unwrap_or_default();
        let (text, enter) = (Body::one_of(self.body, words.collect())?.read()?, !self.no_enter);
        let typed =
            client.call(pb::InjectRequest { call: None, terminal: peer.clone(), text: text.clone(), enter }).await?;
        let result = json!({"session": typed.terminals.first(), "bytes": text.len()});
        Ok(Output::new(
            json!({"peer": peer, "text": text, "enter": enter, "result": result}),
            format!("typed {} bytes for {peer}", text.len()),
        ))
    }
}
