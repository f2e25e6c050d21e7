//! Works out from the environment who is calling, and from which directory.

use std::{
    collections::BTreeSet,
    env, io,
    path::{Path, PathBuf},
};

use hcc_platform::{locate, locate::Ancestry};
use hcc_proto::{Failure, Result, pb};
use uuid::Uuid;

use crate::{
    ancestors::ancestors,
    environment::{absolute, variable},
    providers,
    providers::PROVIDERS,
    target::Target,
};

/// The registered project roots that the daemon publishes in a file, or why they are not known.
pub type Roots = io::Result<BTreeSet<PathBuf>>;

/// Builds the `Call` that tells the daemon who is calling and from where, with a new request id.
pub fn call(root: Option<&Path>, peer: Option<String>, session: Option<pb::Session>) -> Result<pb::Call> {
    let env_session = PROVIDERS.into_iter().find_map(|provider| Some(provider.session(&provider.session_in_shell()?)));
    // A shared server passes on the variables of whichever session started it, so they are ignored. They are also
    // ignored if the provider's process cannot be seen, as in a sandbox, because it may be a shared one.
    let provider = session.as_ref().or(env_session.as_ref()).and_then(|session| providers::named(&session.provider));
    let is_foreign = provider.filter(|provider| provider.has_shared_server()).is_some_and(|provider| {
        ancestors().find_map(|ancestor| provider.recognize(&ancestor)).is_none_or(|host| host.shared)
    });
    let variable = |name| variable(name).filter(|_| !is_foreign);
    let env_root = variable("HCC_ROOT").map(|root| absolute(root.as_ref())).transpose()?;
    let cwd = match env::current_dir() {
        Ok(cwd) => absolute(&cwd)?,
        Err(_) if root.is_some() || env_root.is_some() => String::new(),
        Err(error) => return Err(Failure::io("the current directory", error)),
    };
    Ok(pb::Call {
        request_id: Uuid::new_v4().to_string(),
        cwd,
        root: root.map(absolute).transpose()?,
        env_root,
        peer,
        env_session,
        session,
        never_register: false,
        project: None,
        checkout: None,
        agent_process: None,
        env_peer: variable("HCC_PEER"),
        terminal: variable("TMUX_PANE").map(|pane| format!("tmux:{}:{pane}", tmux_server())),
    })
}

/// Identifies the tmux server, because pane ids are unique only within one server. `TMUX` holds the server's socket,
/// its pid and a session number.
fn tmux_server() -> String {
    let tmux = variable("TMUX").unwrap_or_default();
    tmux.rsplit_once(',').map_or(tmux.as_str(), |(server, _)| server).into()
}

/// Returns whether `path` is in a registered project, without asking the daemon. If the roots are not known, the path
/// may be in one, so the answer is yes.
pub fn is_in_project(roots: &Roots, path: &Path) -> bool {
    let Ok(roots) = roots else { return true };
    let registered = |path: PathBuf| Ancestry::of(&path).nearest(|root| roots.contains(root)).is_some();
    !roots.is_empty() && (registered(locate::resolve(path)) || registered(locate::tidy(path)))
}

/// Returns whether `--root`, `HCC_ROOT` or the current directory is in a registered project.
pub fn stands_in_project(target: &Target, root: Option<&Path>) -> bool {
    let roots = target.roots();
    let places = [root.map(PathBuf::from), variable("HCC_ROOT").map(PathBuf::from), env::current_dir().ok()];
    places.into_iter().flatten().filter_map(|dir| std::path::absolute(dir).ok()).any(|dir| is_in_project(&roots, &dir))
}
