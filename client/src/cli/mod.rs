//! The command line. This file defines the top-level commands, parses the arguments and runs the chosen command. Each
//! other file has the commands of one subject.

mod changes;
mod cluster;
mod commit;
mod commit_guard;
mod conflicts;
mod contexts;
mod copies;
mod doctor;
mod events;
mod gc;
mod git;
mod handoffs;
mod help;
mod import;
pub(crate) mod launch;
mod locks;
mod mail;
mod needs;
mod notes;
mod pair;
mod peers;
mod projects;
mod running;
mod scan;
mod service;
mod setup;
mod shims;
mod status;
mod sync;
mod tasks;
mod team;
pub(crate) mod terminals;
mod tokens;
mod top;
mod typing;
mod web;
mod worktrees;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};
use hcc_proto::{Code, Failure, Result};

use crate::{args, hook, mcp, ops::client::Client, output, output::Output, runtime::block_on, target::Target};

/// Locks, tasks and mail for coding agents that share a repository
#[derive(Parser)]
#[command(name = "hccctl", version)]
pub struct Cli {
    /// Print JSON: {"ok":true,"data":…} on stdout, or {"ok":false,"error":…} on stderr
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Use the project of this directory instead of the current one [env: HCC_ROOT]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    root: Option<PathBuf>,
    /// Use the project of this name or id [env: HCC_PROJECT]
    #[arg(
        long = "project",
        global = true,
        id = "global_project",
        value_name = "NAME",
        help_heading = "Global options"
    )]
    project: Option<String>,
    /// Call the daemon of this context, or `local` [env: HCC_CONTEXT, or HCC_RUNTIME_URL with HCC_TOKEN]
    #[arg(long, global = true, value_name = "NAME", help_heading = "Global options")]
    context: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Register this repository, start the daemon, and add hooks and the MCP server to the agent CLIs found
    Up(setup::Up),
    /// Stop the daemon. Hooks leave it stopped; any other command starts it again
    Down,
    /// Register this very directory as a project, and nothing else
    Init(projects::Init),
    /// Show who is active, the open tasks, the locks and the latest events
    Status(status::Status),
    /// List what waits for a person, in all projects
    Needs,
    /// Watch what needs you and what each agent does, and answer them
    Top,
    /// List the files that would conflict if the worktrees were merged now
    Conflicts(conflicts::Conflicts),
    /// Show the project's timeline and your next action
    State(status::State),
    /// List the agents and people of the project
    Peers,
    /// Hold files, directories, globs or names against other peers
    #[command(subcommand)]
    Lock(locks::Command),
    /// List the recorded changes to files, and undo them
    #[command(subcommand)]
    Change(changes::Command),
    /// Commit your own work and nobody else's, also where two peers changed one file
    Commit(commit::Commit),
    /// Create, claim and finish tasks
    #[command(subcommand)]
    Task(tasks::Command),
    /// Split a task among several peers
    #[command(subcommand)]
    Team(team::Command),
    /// Send and read mail
    #[command(subcommand)]
    Msg(mail::Command),
    /// Ask a peer or `human` a question
    Ask(mail::Ask),
    /// Send a message to every peer that is neither dead nor long silent
    Broadcast(mail::Broadcast),
    /// Record what was done, for whoever goes on
    #[command(subcommand)]
    Handoff(handoffs::Command),
    /// Keep small facts that all peers share
    #[command(subcommand)]
    Note(notes::Command),
    /// Search tasks, mail, handoffs and notes
    Search(notes::Search),
    /// Show what happened
    #[command(subcommand)]
    Event(events::Command),
    /// Print events as they happen, one per line
    Watch(events::Watch),
    /// Run a command as a peer. The peer is live exactly as long as the command
    Run(launch::Run),
    /// Become a peer, and print the variables for a shell: eval "$(hccctl join --peer NAME --pid $$)"
    Join(peers::Join),
    /// Register a peer or change its details
    Register(peers::Join),
    /// Print the variables that make a shell act as a peer
    Env(peers::Env),
    /// Renew your leases without doing anything else
    Heartbeat(peers::Heartbeat),
    /// Print instructions for an agent that has no hooks
    Prompt(peers::Prompt),
    /// List and manage this host's projects
    #[command(subcommand)]
    Project(projects::Command),
    /// Pair this machine with one other, so that they share the projects that both have
    #[command(subcommand)]
    Pair(pair::Command),
    /// Watch and mend the sync with the partner
    #[command(subcommand)]
    Sync(sync::Command),
    /// Share projects among any number of machines, through PostgreSQL
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Start, open and read peers' terminals
    #[command(subcommand)]
    Peer(terminals::Command),
    /// Type text into a peer's terminal, whatever runs there
    Inject(terminals::Inject),
    /// List the agent CLIs that run on this host
    Scan(scan::Scan),
    /// Make the agent CLIs start in managed terminals
    #[command(subcommand)]
    Shim(shims::Command),
    /// Check commits against other peers' locks
    #[command(subcommand)]
    Guard(commit_guard::Command),
    /// Remove what is old. It is a dry run without --yes, and keeps history without --history
    Gc(gc::Gc),
    /// Tidy up hcc's tmux server
    #[command(subcommand)]
    Tmux(gc::Tmux),
    /// Copy the whole database while the daemon runs, and verify the copy
    Backup(copies::Backup),
    /// Print this project as JSON lines
    Export,
    /// Bring in the tasks, mail, handoffs, locks and events of hello-cc. Its files stay unchanged
    Import(import::Import),
    /// Turn on the web console, and print its link. Whoever has the link has your shell
    Web(web::Web),
    /// Make and revoke tokens for remote callers and Prometheus
    #[command(subcommand)]
    Token(tokens::Command),
    /// Choose a daemon on another host
    #[command(subcommand)]
    Context(contexts::Command),
    /// Run the daemon under systemd or launchd
    #[command(subcommand)]
    Service(service::Command),
    /// Check the installation, and say how to mend it. Exits 1 if there is a problem
    Doctor,
    /// Add the hooks and the MCP server to the user settings of every agent CLI, found or not
    InstallHooks(setup::InstallHooks),
    /// Remove the hooks, the MCP server and the shims, and stop the daemon
    Uninstall(setup::Uninstall),
    /// Answer one hook event from stdin. Agent CLIs call this
    Hook(hook::Args),
    /// Serve MCP on stdin and stdout. Agent CLIs start this
    Mcp,
    /// Print a completion script for a shell
    Completions(setup::Completions),
}

/// Parses the arguments, runs the command, prints its result and returns the exit code.
pub fn run(args: &[OsString]) -> ExitCode {
    let cli = match parse(args::attach_dashed_text(args)) {
        Ok(cli) => cli,
        Err(error) => {
            // The error would repeat a database's URL, with its password.
            let hide = |arg: OsString| {
                if arg.to_string_lossy().contains("://") && arg.to_string_lossy().contains("postgres") {
                    "URL".into()
                } else {
                    arg
                }
            };
            return usage(
                &parse(args::attach_dashed_text(args).into_iter().map(hide).collect()).err().unwrap_or(error),
                args,
            );
        }
    };
    let json = cli.json;
    let target = || Target::select(cli.context.as_deref(), cli.project.clone());
    let outcome = match cli.command {
        Command::Mcp => {
            let served = target().and_then(|target| block_on(mcp::serve(target)));
            return served.map_or_else(|failure| output::fail(&failure, json), |()| ExitCode::SUCCESS);
        }
        // `context` selects no target, because it must work even when the current context is broken.
        Command::Context(command) => command.run(cli.project),
        command => block_on(async {
            let mut client = Client::new(target()?, cli.root, json);
            let outcome = command.run(&mut client).await;
            // With `--json`, stderr must hold only the failure, so a version notice goes inside its message.
            match (client.version_notice(), outcome) {
                (Some(notice), Err(failure)) => Err(Failure { message: format!("{failure} ({notice})"), ..failure }),
                (notice, outcome) => outcome.inspect(|_| notice.iter().for_each(|notice| output::remark(notice))),
            }
        }),
    };
    match outcome.and_then(|output| output.print(json)) {
        Ok(code) => code,
        Err(failure) => output::fail(&failure, json),
    }
}

/// Parses the arguments against only the subcommand that they name, if it comes first. That saves time on every run,
/// since clap would copy the global options into every subcommand.
fn parse(args: Vec<OsString>) -> Result<Cli, clap::Error> {
    let all = Cli::command();
    let meant = args.iter().skip(1).find(|word| *word != "--json").and_then(|word| all.find_subcommand(word));
    let only = |meant: &clap::Command| clap::Command::new("hccctl").args(all.get_arguments()).subcommand(meant.clone());
    Cli::from_arg_matches_mut(&mut meant.map(only).unwrap_or_else(|| help::in_groups(all)).try_get_matches_from(args)?)
}

/// Prints a usage error, the help or the version, and returns the exit code.
fn usage(error: &clap::Error, args: &[OsString]) -> ExitCode {
    let json = args.iter().take_while(|arg| *arg != "--").any(|arg| arg == "--json");
    if error.kind() == ErrorKind::DisplayVersion {
        let version = env!("CARGO_PKG_VERSION");
        return Output::new(version, version).print(json).unwrap_or(ExitCode::FAILURE);
    }
    if json && error.use_stderr() {
        let text = error.to_string();
        let said = text
            .trim_start_matches("error: ")
            .split("\n\n")
            .take_while(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
        let cause = match error.kind() {
            ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => "a subcommand is missing; see --help".into(),
            _ => said.map(|part| part.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>().join("; "),
        };
        return output::fail(&Code::BadArgs.because(cause), json);
    }
    // A failure to print, such as a closed pipe, is ignored.
    let _ = error.print();
    ExitCode::from(error.exit_code() as u8)
}

impl Command {
    async fn run(self, client: &mut Client) -> Result<Output> {
        match self {
            Self::Up(up) => up.run(client).await,
            Self::Down => setup::down(client).await,
            Self::Init(init) => init.run(client).await,
            Self::Status(status) => status.run(client).await,
            Self::Conflicts(conflicts) => conflicts.run(client).await,
            Self::Needs => needs::list(client).await,
            Self::Top => top::run(client).await,
            Self::State(state) => state.run(client).await,
            Self::Peers => peers::list(client).await,
            Self::Lock(command) => command.run(client).await,
            Self::Change(command) => command.run(client).await,
            Self::Commit(commit) => commit.run(client).await,
            Self::Task(command) => command.run(client).await,
            Self::Team(command) => command.run(client).await,
            Self::Msg(command) => command.run(client).await,
            Self::Ask(ask) => ask.run(client).await,
            Self::Broadcast(broadcast) => broadcast.run(client).await,
            Self::Handoff(command) => command.run(client).await,
            Self::Note(command) => command.run(client).await,
            Self::Search(search) => search.run(client).await,
            Self::Event(command) => command.run(client).await,
            Self::Watch(watch) => watch.run(client).await,
            Self::Run(run) => run.run(client).await,
            Self::Join(join) => join.join(client).await,
            Self::Register(join) => join.register(client).await,
            Self::Env(env) => env.run(client).await,
            Self::Heartbeat(heartbeat) => heartbeat.run(client).await,
            Self::Prompt(prompt) => prompt.run(client).await,
            Self::Project(command) => command.run(client).await,
            Self::Pair(command) => command.run(client).await,
            Self::Cluster(command) => command.run(client).await,
            Self::Sync(command) => command.run(client).await,
            Self::Peer(command) => command.run(client).await,
            Self::Inject(inject) => inject.run(client).await,
            Self::Scan(scan) => scan.run(client).await,
            Self::Shim(command) => command.run(client),
            Self::Guard(command) => command.run(client).await,
            Self::Gc(gc) => gc.run(client).await,
            Self::Tmux(command) => command.run(client).await,
            Self::Backup(backup) => backup.run(client).await,
            Self::Export => copies::export(client).await,
            Self::Import(import) => import.run(client).await,
            Self::Doctor => doctor::run(client).await,
            Self::InstallHooks(install) => install.run(),
            Self::Uninstall(uninstall) => uninstall.run(client).await,
            Self::Completions(completions) => Ok(completions.run()),
            Self::Web(web) => web.run(client).await,
            Self::Token(command) => command.run(client).await,
            Self::Service(command) => command.run(client).await,
            Self::Hook(_) | Self::Mcp | Self::Context(_) => {
                Err(Code::Internal.because("that is served before commands are run"))
            }
        }
    }
}
