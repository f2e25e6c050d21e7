//! The path by which settings, shims and services name this program.
//!
//! A package manager keeps the file in a folder that goes with the next upgrade, behind a link that stays.

use std::{
    env,
    path::{Path, PathBuf},
};

use hcc_platform::locate;
use hcc_proto::{Failure, Result};

use crate::environment::absolute;

/// Returns a path that runs this program now. It may be a link, and costs a hook no lookups.
pub fn current() -> Result<String> {
    absolute(&env::current_exe().map_err(unknown)?)
}

/// Returns the path of the file itself.
pub fn real() -> Result<String> {
    absolute(&std::fs::canonicalize(current()?).map_err(unknown)?)
}

fn unknown(error: std::io::Error) -> Failure {
    Failure::io("this program's path", error)
}

/// Returns a link to this program, by which it was called or which is on the PATH, or else the file itself.
pub fn stable() -> Result<String> {
    to_install("")
}

/// Returns the path to put into a file whose text is `installed`. A link to this program that the text names is kept.
pub fn to_install(installed: &str) -> Result<String> {
    let real = real()?;
    let called_as = env::args_os().next().map(PathBuf::from).filter(|path| path.components().count() > 1);
    let called_as = called_as.and_then(|path| std::path::absolute(path).ok()).map(|path| locate::tidy(&path));
    let on_path = env::var_os("PATH").unwrap_or_default();
    let mut on_path = Vec::from_iter(env::split_paths(&on_path).map(|dir| dir.join("hccctl")));
    // A file that is on the PATH itself needs no link, such as `/bin` is to `/usr/bin`.
    if on_path.iter().any(|path| *path == Path::new(&real)) {
        on_path.clear();
    }
    let is_lasting_link = |path: &PathBuf| {
        path.ends_with("hccctl") && *path != Path::new(&real) && !is_temporary(path) && leads_here(path)
    };
    let link = named_in(installed).chain(called_as).chain(on_path).find(is_lasting_link);
    link.map_or(Ok(real.clone()), |link| absolute(&link))
}

/// Whether an absolute path is this program or a link to it.
pub fn leads_here(path: &Path) -> bool {
    path.is_absolute() && path.canonicalize().is_ok_and(|target| real().is_ok_and(|real| target == Path::new(&real)))
}

/// Returns the paths of `hccctl` in a file's text, where each follows a quote or starts a line.
pub fn named_in(text: &str) -> impl Iterator<Item = PathBuf> {
    text.match_indices("/hccctl").filter_map(|(at, name)| {
        let start = text[..at].rfind(['"', '\'', '\n']).map_or(0, |before| before + 1);
        Some(PathBuf::from(&text[start..at + name.len()])).filter(|path| path.is_absolute())
    })
}

/// Whether a link lasts only as long as one shell, as those of the Node.js version manager fnm do.
fn is_temporary(link: &Path) -> bool {
    link.starts_with("/run/user") || link.iter().any(|part| part == "fnm_multishells")
}
