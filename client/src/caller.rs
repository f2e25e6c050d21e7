//! What the environment says about who is calling, and from where.

use std::{env, path::Path};

use hcc_proto::{Code, Failure, Result, pb};
use uuid::Uuid;

use crate::providers::PROVIDERS;

/// A variable that is set to something.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// With a new request id.
pub fn call(root: Option<&Path>, peer: Option<String>) -> Result<pb::Call> {
    let env_root = variable("HCC_ROOT").map(|root| absolute(root.as_ref())).transpose()?;
    let cwd = match env::current_dir() {
        Ok(cwd) => absolute(&cwd)?,
        Err(_) if root.is_some() || env_root.is_some() => String::new(),
        Err(error) => return Err(Failure::io("the current directory", error)),
    };
    let env_session = PROVIDERS.iter().find_map(|provider| {
        variable(provider.session_variable()).map(|id| pb::Session { provider: provider.name().into(), id })
    });
    Ok(pb::Call {
        request_id: Uuid::new_v4().to_string(),
        cwd,
        root: root.map(absolute).transpose()?,
        env_root,
        peer,
        env_session,
        env_peer: variable("HCC_PEER"),
        terminal: variable("TMUX_PANE").map(|pane| format!("tmux:{}:{pane}", tmux_server())),
    })
}

/// Pane ids start again with each server. `TMUX` is its socket, its pid and a session number.
fn tmux_server() -> String {
    let tmux = variable("TMUX").unwrap_or_default();
    tmux.rsplit_once(',').map_or(tmux.as_str(), |(server, _)| server).into()
}

pub fn absolute(path: &Path) -> Result<String> {
    let refused = |why: &dyn std::fmt::Display| Code::BadArgs.because(format!("the path {path:?}: {why}"));
    let path = std::path::absolute(path).map_err(|error| refused(&error))?;
    path.into_os_string().into_string().map_err(|_| refused(&"not valid UTF-8"))
}

/// How a shell with this environment reaches this program.
pub fn program() -> String {
    let on_path =
        env::var_os("PATH").is_some_and(|path| env::split_paths(&path).any(|dir| dir.join("hccctl").is_file()));
    let own_path = || env::current_exe().ok()?.into_os_string().into_string().ok();
    (!on_path).then(own_path).flatten().unwrap_or_else(|| "hccctl".into())
}
