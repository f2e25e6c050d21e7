//! Facts about this machine: processes, clocks, paths, git and tmux.

pub mod clock;
pub mod exits;
pub mod files;
pub mod git;
pub mod pane;
pub mod process;
pub mod tmux;
pub mod tree;

/// The host's name without its domain.
pub fn name() -> String {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().split('.').next().unwrap_or_default().into()
}
