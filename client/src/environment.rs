//! This process's environment variables.

use std::{env, path::Path};

use hcc_proto::{Code, Result};

use crate::own_path;

/// Returns an environment variable, unless it is unset or empty.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Makes a path absolute and returns it as UTF-8 text. Symlinks are not resolved.
pub fn absolute(path: &Path) -> Result<String> {
    let refused = |why: &dyn std::fmt::Display| Code::BadArgs.because(format!("the path {path:?}: {why}"));
    let path = std::path::absolute(path).map_err(|error| refused(&error))?;
    path.into_os_string().into_string().map_err(|_| refused(&"not valid UTF-8"))
}

/// Returns the command by which a shell can run this program: `hccctl` if that is on the PATH, else its full path.
pub fn program() -> String {
    let on_path =
        env::var_os("PATH").is_some_and(|path| env::split_paths(&path).any(|dir| dir.join("hccctl").is_file()));
    (!on_path).then(own_path::current).and_then(Result::ok).unwrap_or_else(|| "hccctl".into())
}
