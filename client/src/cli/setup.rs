//! `up`, `down`, `install-hooks`, `uninstall` and `completions`: set hcc up, stop it and remove it.

use std::{fs, io, path::Path};

use clap::CommandFactory;
use hcc_platform::data_dir::open_private;
use hcc_proto::{Code, Failure, Result, pb};
use serde_json::{Map, Value, json};

use super::{import::OLD_DATABASE, projects, service, shims};
use crate::{
    cli::Cli,
    connection,
    connection::{Autostart, DEADLINE},
    environment,
    ops::client::Client,
    output::{Output, with},
    providers::{self, PROVIDERS, Provider},
    settings::Settings,
    start,
};

#[derive(clap::Args)]
pub struct Up {
    #[command(flatten)]
    _never_done: projects::NeverDone,
}

impl Up {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let project = client.here().call(pb::RegisterProjectRequest::default()).await?;
        let daemon = client.connection.call(pb::InfoRequest {}, DEADLINE).await?;
        let found: Vec<_> = PROVIDERS.into_iter().filter(|provider| provider.is_present()).collect();
        let (hooks, mut lines) = each_provider(&found, install)?;

        let here = client.directory();
        let hindered = found.iter().filter_map(|it| Some((it.title(), it.obstacle_here(&here)?)));
        let mut warnings: Vec<_> =
            hindered.map(|(title, found)| format!("{title}: {}; {}", found.problem, found.fix)).collect();
        if found.is_empty() {
            let advice = "install one, and run `hccctl up` again";
            warnings.push(format!("none of {} was found, so no edit is guarded yet; {advice}", providers::NAMES));
        }
        warnings.extend(super::sync::near_matches(client).await);
        if environment::variable("HCC_HOME").is_some() {
            warnings.push("HCC_HOME is set; agents need the same value in their environment".into());
        }
        let headline = match &client.connection.target.remote {
            Some(remote) => format!("{} is coordinated by hccd at {}", project.name, remote.url),
            None => format!("{} is coordinated by hccd (pid {})", project.root(), daemon.pid),
        };
        lines.insert(0, headline);
        lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
        if !found.is_empty() {
            lines.push("Start your agents here as you always do. `hccctl status` shows what they hold.".into());
        }
        let old_database =
            Some(Path::new(project.root()).join(OLD_DATABASE)).filter(|path| !client.is_remote() && path.is_file());
        lines.extend(old_database.iter().map(|path| {
            let path = hcc_proto::text::shell_word(&path.to_string_lossy()).to_string();
            format!("hello-cc has data here. To bring in what is new in it, run:\n  hccctl import {path}")
        }));
        let detected: Vec<_> = found.iter().map(|provider| provider.name()).collect();
        let details = json!({
            "db": daemon.db,
            "pid": daemon.pid,
            "hooks": hooks,
            "guidance": null,
            "shims": client.home().shims().exists(),
            "detected": detected,
            "hello_cc_db": old_database,
            "warnings": warnings,
        });
        Ok(Output::new(with(project, details), lines.join("\n")))
    }
}

pub async fn down(client: &mut Client) -> Result<Output> {
    let pid = stop(client).await?;
    // The daemon has stopped, so a notice about its version would be out of date.
    client.connection.other_version = None;
    let text = pid.map_or("hccd was not running".into(), |pid| format!("hccd (pid {pid}) has stopped"));
    Ok(Output::new(json!({"stopped": pid.is_some(), "runtime": pid.map(|pid| json!({"pid": pid}))}), text))
}

const ASK_AGAIN_AFTER: std::time::Duration = std::time::Duration::from_millis(20);

/// Stops the local daemon and waits until it has unlocked the data folder. Returns its pid, or `None` if it was not
/// running.
pub(super) async fn stop(client: &mut Client) -> Result<Option<u32>> {
    let home = client.locally().home().clone();
    if !home.daemon_lock().exists() {
        return Ok(None);
    }
    // The marker is written first, so that no hook starts the daemon again in between.
    let marked = open_private(&home.stopped_marker()).and_then(|_| hcc_platform::durable::sync_folder(&home.data));
    client.connection.autostart = Autostart::Never;
    let lock = home.daemon_lock();
    let stopping = async {
        loop {
            match client.connection.call(pb::StopRequest {}, DEADLINE).await {
                Ok(daemon) => return Ok(Some(daemon.pid)),
                Err(failure) if failure.code != Code::RuntimeNotRunning => return Err(failure),
                Err(_) => {}
            }
            // A daemon that holds the lock but has no socket is starting, stopping or about to listen again.
            if let Ok(locked) = tokio::time::timeout(ASK_AGAIN_AFTER, start::lock(&lock)).await {
                return locked.map(|_| None);
            }
        }
    };
    let stopped = connection::within(DEADLINE, stopping).await.flatten();
    let pid = stopped.inspect_err(|_| drop(fs::remove_file(home.stopped_marker())))?;
    connection::within(DEADLINE, start::lock(&lock)).await??;
    marked.map_err(|error| Failure::io("hccd has stopped, but a hook may start it again", error))?;
    Ok(pid)
}

#[derive(clap::Args)]
pub struct InstallHooks {
    /// Only say whether they are installed
    #[arg(long, conflicts_with = "uninstall")]
    status: bool,
    /// Remove them instead
    #[arg(long)]
    uninstall: bool,
    /// Change nothing, and show what to add to each file by hand
    #[arg(long, conflicts_with_all = ["status", "uninstall"])]
    print: bool,
    /// Only for this agent CLI; may be repeated [default: all]
    #[arg(long = "provider", value_name = "NAME", value_parser = PROVIDERS.map(|provider| provider.name()))]
    providers: Vec<String>,
}

impl InstallHooks {
    pub fn run(self) -> Result<Output> {
        let is_chosen =
            |it: &&dyn Provider| self.providers.is_empty() || self.providers.iter().any(|name| name == it.name());
        let chosen = Vec::from_iter(PROVIDERS.into_iter().filter(is_chosen));
        if self.print {
            return samples(&chosen);
        }
        let act = if self.status {
            inspect
        } else if self.uninstall {
            remove
        } else {
            install
        };
        let (installed, lines) = each_provider(&chosen, act)?;
        Ok(Output::new(installed, lines.join("\n")))
    }
}

/// Shows each settings file as it would be with only hcc's additions.
fn samples(providers: &[&dyn Provider]) -> Result<Output> {
    let (mut files, mut blocks) = (Vec::new(), Vec::new());
    for provider in providers {
        for settings in provider.own_settings()? {
            let (path, text) = (settings.path.display().to_string(), settings.sample()?);
            blocks.push(format!("# {}: {} for {path}\n{text}", provider.title(), settings.label()));
            files.push(json!({"provider": provider.name(), "path": path, "text": text}));
        }
    }
    Ok(Output::verbatim(files, blocks.join("\n")))
}

/// The result for one settings file: whether it has hcc's additions afterwards, and the words that tell the user.
type Outcome = Result<(bool, &'static str)>;

fn install(settings: &Settings) -> Outcome {
    Ok((true, if settings.install()? { "added to" } else { "already in" }))
}

fn remove(settings: &Settings) -> Outcome {
    if !settings.uninstall()? {
        return Ok((false, "not in"));
    }
    // These folders go with hcc's file if it was the only one.
    let is_for_plugins = |dir: &&Path| ["hcc", "extensions", "hooks", "plugins"].iter().any(|name| dir.ends_with(name));
    settings.path.ancestors().skip(1).take_while(is_for_plugins).for_each(|dir| drop(fs::remove_dir(dir)));
    Ok((false, "removed from"))
}

fn inspect(settings: &Settings) -> Outcome {
    Ok(if settings.is_installed()? { (true, "in") } else { (false, "missing or outdated in") })
}

/// Applies `act` to each provider's settings files. Returns whether each provider has hcc's additions, and the lines to
/// print. A broken file fails the call, but only after the others have been handled, and the error names those too.
fn each_provider(
    providers: &[&'static dyn Provider],
    act: fn(&Settings) -> Outcome,
) -> Result<(Map<String, Value>, Vec<String>)> {
    let (mut installed, mut lines, mut failures) = (Map::new(), Vec::new(), Vec::new());
    for provider in providers {
        let mut all_there = true;
        for settings in provider.own_settings()? {
            match act(&settings) {
                Ok((is_there, said)) => {
                    all_there &= is_there;
                    lines.push(format!(
                        "{}: {} {said} {}",
                        provider.title(),
                        settings.label(),
                        settings.path.display()
                    ));
                }
                Err(failure) => failures.push(failure),
            }
        }
        installed.insert(provider.name().into(), all_there.into());
    }
    let Some(mut failure) = failures.first().cloned() else { return Ok((installed, lines)) };
    let others = (!lines.is_empty()).then(|| format!("The other files:\n  {}", lines.join("\n  ")));
    failure.message = Vec::from_iter(failures.into_iter().map(|failure| failure.message).chain(others)).join("\n");
    Err(failure)
}

#[derive(clap::Args)]
pub struct Uninstall {
    /// Also delete the tasks, mail and settings of every project on this host
    #[arg(long)]
    purge: bool,
    /// Confirm --purge
    #[arg(long)]
    yes: bool,
}

impl Uninstall {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let home = client.home().clone();
        if self.purge && !self.yes {
            let why =
                format!("--purge deletes the data of every project, in {}; add --yes to do that", home.data.display());
            return Err(Code::ConfirmRequired.because(why));
        }
        if self.purge && std::os::unix::net::UnixStream::connect(home.tmux_socket()).is_ok() {
            return Err(Code::BadState
                .because("managed terminals are open; end them first, with `hccctl peer stop --kill PEER`"));
        }
        let (hooks, mut lines) = each_provider(&PROVIDERS, remove)?;
        lines.extend(shims::uninstall(&home)?);
        let stopped = stop(client).await?.is_some();
        if service::uninstall(client).await? {
            lines.push("The service was removed.".into());
        }
        if self.purge {
            for path in home.files() {
                match if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) } {
                    Err(error) if error.kind() != io::ErrorKind::NotFound => {
                        return Err(Failure::io(path.display(), error));
                    }
                    _ => {}
                }
            }
            // A folder with somebody else's files in it stays.
            for folder in [Some(home.data.as_path()), home.config.parent()].into_iter().flatten() {
                let _ = fs::remove_dir(folder);
            }
        }
        let fate = if self.purge { "was deleted from" } else { "stays in" };
        lines.push(format!("hccd is not running. Its data {fate} {}", home.data.display()));
        Ok(Output::new(json!({"hooks": hooks, "stopped": stopped, "purged": self.purge}), lines.join("\n")))
    }
}

#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Output {
        let linked_as_hcc = std::env::args_os().next().is_some_and(|own| Path::new(&own).ends_with("hcc"));
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut Cli::command(),
            if linked_as_hcc { "hcc" } else { "hccctl" },
            &mut script,
        );
        let script = String::from_utf8_lossy(&script).into_owned();
        Output::verbatim(json!({"script": script}), script)
    }
}
