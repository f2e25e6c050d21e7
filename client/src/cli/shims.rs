//! `shim`: installs and removes the links that come before the real agent CLIs on the PATH.

use std::{
    fs, io,
    os::unix::fs::{DirBuilderExt, symlink},
    path::{Path, PathBuf},
};

use hcc_platform::data_dir::DataDir;
use hcc_proto::{Code, Failure, Result, text::shell_word};
use serde_json::{Map, json};

use crate::{
    environment,
    environment::variable,
    ops::client::Client,
    output::Output,
    own_path, providers,
    providers::{PROVIDERS, Provider},
    settings::{Lines, Settings},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Link a shim for each agent CLI found, and put them on the PATH of bash, zsh and fish
    Install,
    /// Say whether they are installed, and whether this shell finds them first
    Status,
    /// Remove them, and their lines in the shells' files
    Uninstall,
}

impl Command {
    pub fn run(self, client: &Client) -> Result<Output> {
        let home = client.home();
        let mut lines = match self {
            Self::Install => install(home)?,
            Self::Status => Vec::new(),
            Self::Uninstall => uninstall(home)?,
        };
        let (mut tools, shims) = (Map::new(), inspect(home));
        for Shim { provider, real, installed, first } in &shims {
            tools.insert(
                provider.name().into(),
                json!({"installed": installed, "active": first, "real": real.to_string_lossy()}),
            );
            let state = if *first {
                "active"
            } else if *installed {
                "installed; a new shell will use it"
            } else {
                "not installed"
            };
            lines.push(format!("{}: {state}", provider.name()));
        }
        lines.extend(shims.is_empty().then(|| "no agent CLI is on the PATH".into()));
        let (installed, complete) =
            (shims.iter().any(|shim| shim.installed), !shims.is_empty() && shims.iter().all(|shim| shim.installed));
        Ok(Output::new(
            json!({
                "shimDir": home.shims().to_string_lossy(),
                "tools": tools,
                "installed": installed,
                "complete": complete,
            }),
            lines.join("\n"),
        ))
    }
}

/// The state of one agent CLI's shim.
pub struct Shim {
    pub provider: &'static dyn Provider,
    real: PathBuf,
    pub installed: bool,
    /// True if this shell's PATH finds the shim before the real CLI.
    pub first: bool,
}

/// Returns the state of the shim of each agent CLI that is on the PATH.
pub fn inspect(home: &DataDir) -> Vec<Shim> {
    let shim = |provider: &'static dyn Provider| {
        let link = home.shims().join(provider.name());
        let installed = link.read_link().is_ok_and(|target| own_path::leads_here(&target));
        Some(Shim {
            provider,
            real: provider.real_program()?,
            installed,
            first: installed && which::which(provider.name()).is_ok_and(|found| found == link),
        })
    };
    PROVIDERS.into_iter().filter_map(shim).collect()
}

fn install(home: &DataDir) -> Result<Vec<String>> {
    let (program, shims) = (own_path::stable()?, inspect(home));
    if shims.is_empty() {
        return Err(Code::NotFound.because(format!("none of {} is on the PATH", providers::NAMES)));
    }
    let linked = || -> io::Result<()> {
        home.create()?;
        remove_links(home)?;
        fs::DirBuilder::new().mode(0o700).create(home.shims())?;
        shims.iter().try_for_each(|shim| symlink(&program, home.shims().join(shim.provider.name())))
    };
    linked().map_err(|error| Failure::io(home.shims().display(), error))?;
    let own_shell = variable("SHELL").unwrap_or_default();
    let in_use = shell_files(home)?
        .into_iter()
        .filter(|(shell, file)| file.path.exists() || Path::new(&own_shell).ends_with(shell));
    let mut lines = in_use
        .map(|(_, file)| file.install().map(|_| format!("PATH is set in {}", file.path.display())))
        .collect::<Result<Vec<_>>>()?;
    if lines.is_empty() {
        lines.push(format!("put {} at the front of your PATH", home.shims().display()));
    }
    Ok(lines)
}

/// Removes the shims and their PATH lines. Returns a line to print for each shell file that changed.
pub fn uninstall(home: &DataDir) -> Result<Vec<String>> {
    remove_links(home).map_err(|error| Failure::io(home.shims().display(), error))?;
    let mut lines = Vec::new();
    for (_, file) in shell_files(home)? {
        lines.extend(file.uninstall()?.then(|| format!("PATH lines removed from {}", file.path.display())));
    }
    Ok(lines)
}

fn remove_links(home: &DataDir) -> io::Result<()> {
    if home.shims().exists() { fs::remove_dir_all(home.shims()) } else { Ok(()) }
}

/// Returns the startup files of bash, zsh and fish, each with the line that puts the shims on the PATH.
fn shell_files(home: &DataDir) -> Result<[(&'static str, Settings); 3]> {
    let user = std::env::home_dir().ok_or_else(|| Code::BadArgs.because("there is no home directory; set HOME"))?;
    let shims = environment::absolute(&home.shims())?;
    let posix = format!("export PATH={}:\"$PATH\"", shell_word(&shims));
    let fish = format!("set -gx PATH '{}' $PATH", shims.replace('\\', "\\\\").replace('\'', "\\'"));
    let file = |path, lines: &String| {
        Settings::new(path, vec![Box::new(Lines { label: "PATH", lines: lines.clone(), first: false })])
    };
    let folder = |moved_by, usual| variable(moved_by).map_or_else(|| user.join(usual), PathBuf::from);
    Ok([
        ("bash", file(user.join(".bashrc"), &posix)),
        ("zsh", file(folder("ZDOTDIR", "").join(".zshrc"), &posix)),
        ("fish", file(folder("XDG_CONFIG_HOME", ".config").join("fish/config.fish"), &fish)),
    ])
}
