//! `guard`: a pre-commit check against other peers' locks. It is the backstop for writes that no agent hook sees.

use std::{
    collections::HashSet,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use hcc_platform::durable;
use hcc_proto::{Code, Failure, Result, limits, pb, text::shell_word};
use serde_json::json;

use crate::{
    args::Actor,
    caller,
    cli::git::run_blocking as git,
    ops::client::Client,
    output::Output,
    own_path,
    settings::{Lines, Settings},
};

/// The name to which an existing hook is moved if hcc cannot add lines to it. hcc's hook then runs it.
const SET_ASIDE: &str = "pre-commit.before-hcc";
/// The git setting that remembers the install, so that `doctor` notices when another tool has replaced the hook.
const INSTALLED_SETTING: &str = "hcc.commitGuard";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add the check to this repository's pre-commit hook. Your own hook keeps running
    Install,
    /// Take it out again
    Uninstall,
    /// Exit 3 if a staged file is locked by another peer
    Check(Actor),
}

impl Command {
    pub async fn run(self, client: &mut Client) -> Result<Output> {
        let dir = client.root.clone().unwrap_or_else(|| ".".into());
        let (hook, installed) = match self {
            Self::Check(actor) => return check(client.acting(actor), &dir).await,
            Self::Install => (install(pre_commit_hook(&dir)?)?, true),
            Self::Uninstall => (uninstall(pre_commit_hook(&dir)?)?, false),
        };
        git(&dir, &format!("config --local {INSTALLED_SETTING} {installed}"))?;
        let text = format!(
            "commits are {} against others' locks by {}",
            if installed { "checked" } else { "not checked" },
            hook.display()
        );
        let is_tracked =
            installed && hook.parent().is_some_and(|folder| git(folder, "ls-files --error-unmatch pre-commit").is_ok());
        let text = text
            + if is_tracked { "\nwarning: git tracks that file, and it now names this machine's hccctl" } else { "" };
        Ok(Output::new(json!({"hook": hook.to_string_lossy(), "installed": installed}), text))
    }
}

fn pre_commit_hook(dir: &Path) -> Result<PathBuf> {
    // git is asked for the folder, because it would resolve a symlink if it were asked for the hook itself.
    let folder = git(dir, "rev-parse --path-format=absolute --git-path hooks")?;
    Ok(Path::new(folder.trim_end_matches('\n')).join("pre-commit"))
}

/// Returns why the check no longer runs, if it does not. Returns `None` if it was not installed in this repository.
pub fn inspect(dir: &Path) -> Option<Result<(), &'static str>> {
    git(dir, &format!("config --local {INSTALLED_SETTING}")).ok().filter(|value| value.trim() == "true")?;
    let hook = pre_commit_hook(dir).ok()?;
    let with_check = |hook: &Path| fs::read_to_string(hook).ok().filter(|text| text.contains(" guard check "));
    let program_in = |text: &str| shlex::Shlex::new(text.lines().find(|line| line.contains(" guard check "))?).next();
    let can_run = |file: &Path| rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok();
    // The pre-commit framework moves an earlier hook there, and goes on running it.
    Some(match with_check(&hook).or_else(|| with_check(&hook.with_extension("legacy"))) {
        None => Err("the pre-commit hook no longer has hcc's check, as after a hook manager's install"),
        Some(_) if !can_run(&hook) => Err("the pre-commit hook is not executable"),
        Some(text) if !program_in(&text).is_some_and(|program| can_run(program.as_ref())) => {
            Err("the pre-commit hook names an hccctl that is gone")
        }
        Some(_) => Ok(()),
    })
}

/// Returns the pre-commit hook as a settings file, with the lines that hcc adds to it.
fn script(hook: &Path) -> Result<Settings> {
    // Only a lock, which is exit code 3, stops the commit. If the check itself fails, the commit goes on with a
    // warning.
    let mut lines = format!(
        "{} guard check >/dev/null || case $? in\n    3) exit 1 ;;\n    \
         *) echo \"hcc: could not check this commit against other peers' locks\" >&2 ;;\nesac",
        shell_word(&own_path::to_install(&fs::read_to_string(hook).unwrap_or_default())?)
    );
    if hook.with_file_name(SET_ASIDE).symlink_metadata().is_ok() {
        lines +=
            &format!("\nown=\"$(dirname \"$0\")/{SET_ASIDE}\"\nif [ -x \"$own\" ]; then \"$own\" \"$@\" || exit; fi");
    }
    Ok(Settings::new(hook.into(), vec![Box::new(Lines { label: "commit guard", lines, first: true })]))
}

/// Returns whether hcc can add its lines to the hook in place, which needs an executable shell script. That is better
/// than moving it, since hook managers depend on its name. A symlink is never edited, as it may lead to a tracked file.
fn takes_lines(hook: &Path) -> bool {
    let is_shell = |text: String| {
        let interpreter = text.lines().next().and_then(|first| first.strip_prefix("#!")).unwrap_or("sh");
        interpreter.split([' ', '/']).any(|word| ["sh", "bash", "dash", "zsh"].contains(&word))
    };
    hook.symlink_metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o100 != 0)
        && fs::read_to_string(hook).is_ok_and(is_shell)
}

fn install(hook: PathBuf) -> Result<PathBuf> {
    let failed = |error: io::Error| Failure::io(hook.display(), error);
    // A hook that has the check but has lost its mode would otherwise be set aside, and never run.
    if hook.symlink_metadata().is_ok_and(|file| file.is_file()) && script(&hook)?.is_present() {
        fs::set_permissions(&hook, fs::Permissions::from_mode(0o755)).map_err(failed)?;
    }
    let (aside, is_new) = (hook.with_file_name(SET_ASIDE), !takes_lines(&hook));
    if is_new && hook.symlink_metadata().is_ok() {
        if aside.symlink_metadata().is_ok() {
            return Err(Code::BadState
                .because(format!("both {} and {SET_ASIDE} beside it are yours; remove one", hook.display())));
        }
        fs::rename(&hook, &aside).and_then(|()| durable::sync_parent(&hook)).map_err(failed)?;
    }
    script(&hook)?.install()?;
    if is_new {
        fs::set_permissions(&hook, fs::Permissions::from_mode(0o755)).map_err(failed)?;
    }
    Ok(hook)
}

fn uninstall(hook: PathBuf) -> Result<PathBuf> {
    let aside = hook.with_file_name(SET_ASIDE);
    if takes_lines(&hook) && script(&hook)?.uninstall()? && !hook.exists() && aside.symlink_metadata().is_ok() {
        fs::rename(aside, &hook)
            .and_then(|()| durable::sync_parent(&hook))
            .map_err(|error| Failure::io(hook.display(), error))?;
    }
    Ok(hook)
}

/// Fails with LOCK_HELD if another peer has locked one of the staged files.
async fn check(client: &mut Client, dir: &Path) -> Result<Output> {
    let top = PathBuf::from(git(dir, "rev-parse --show-toplevel")?.trim_end_matches('\n'));
    let differs_from =
        |commit: &str| git(dir, &format!("diff --cached --name-only --no-renames --no-relative -z{commit}"));
    let (staged, roots) = (differs_from("")?, client.connection.target.roots());
    // In a merge, files taken unchanged from the other side are not the committer's work, so they are not checked.
    let against_merged = differs_from(" MERGE_HEAD --").ok();
    let own: Option<HashSet<_>> = against_merged.as_ref().map(|files| files.split_terminator('\0').collect());
    let files = staged
        .split_terminator('\0')
        .filter(|file| own.as_ref().is_none_or(|own| own.contains(file)))
        .map(|file| top.join(file));
    let paths: Vec<_> =
        files.filter(|file| caller::is_in_project(&roots, file)).map(|file| file.display().to_string()).collect();
    client.connection.respect_down();
    for paths in paths.chunks(limits::ITEMS) {
        client.call(pb::CheckFilesRequest { call: None, paths: paths.into() }).await.map_err(|mut failure| {
            if failure.code == Code::LockHeld {
                failure.message +=
                    ". Leave that out of this commit, or ask the holder; `git commit --no-verify` commits anyway";
            }
            failure
        })?;
    }
    Ok(Output::new(
        json!({"checked": paths.len()}),
        format!("staged files checked: {}; no other peer has locked one", paths.len()),
    ))
}
