//! `run`: joins as a peer and then replaces this process with the command. So the signals, the terminal and the exit
//! code are the command's own, and the daemon watches the right pid.

use std::{ffi::OsString, io, os::unix::process::CommandExt, path::PathBuf, process::Command};

use hcc_proto::{Code, Result, pb};

use crate::{args::Actor, ops::client::Client, output, output::Output, providers};

#[derive(clap::Args)]
pub struct CommandLine {
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

impl CommandLine {
    pub fn replace_this_process(&self, variables: &[(&str, &str)]) -> Output {
        Output::Exit(become_command(
            Command::new(&self.words[0]).args(&self.words[1..]).envs(variables.iter().copied()),
        ))
    }
}

/// Replaces this process with `command`. Returns only if that fails, with the exit code that a shell would give.
pub fn become_command(command: &mut Command) -> u8 {
    let error = command.exec();
    output::remark(&format!("cannot run {}: {error}", command.get_program().display()));
    if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
}

#[derive(clap::Args)]
pub struct Run {
    /// The peer's name [default: a generated one]
    #[arg(long, value_name = "NAME")]
    peer: Option<String>,
    /// What it is, such as claude or codex
    #[arg(long)]
    kind: Option<String>,
    /// What it does
    #[arg(long, default_value = "peer")]
    role: String,
    /// Run it in this directory
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Run it even though another process is this peer
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    command: CommandLine,
}

impl Run {
    pub async fn run(mut self, client: &mut Client) -> Result<Output> {
        if let Some(cwd) = &self.cwd {
            client.root = client.root.as_deref().map(crate::environment::absolute).transpose()?.map(PathBuf::from);
            std::env::set_current_dir(cwd)
                .map_err(|error| Code::BadArgs.because(format!("--cwd {}: {error}", cwd.display())))?;
        }
        if let Some(provider) = providers::of_program(&self.command.words[0]) {
            self.command.words = provider.launched(self.command.words);
            self.kind.get_or_insert_with(|| provider.name().into());
        }
        let request = pb::JoinRequest {
            kind: self.kind,
            role: Some(self.role),
            status: Some("working".into()),
            launch: true,
            force: self.force,
            ..Default::default()
        };
        let joined = client.acting(Actor { peer: self.peer }).call(request).await?;
        Ok(self
            .command
            .replace_this_process(&[("HCC_PEER", &joined.peer.unwrap_or_default().id), ("HCC_ROOT", &joined.root)]))
    }
}
