//! The daemon's access to this machine: processes, clocks, files, sockets, git and tmux.

pub mod buffers;
pub mod capped_file;
pub mod certificate;
pub mod clock;
pub mod default_branch;
pub mod descendants;
pub mod exits;
pub mod files;
pub mod folder_watch;
pub mod git;
pub mod listen;
pub mod notify_command;
pub mod pane;
pub mod patches;
pub mod process;
pub mod repository;
pub mod socket;
pub mod system;
pub mod tls;
pub mod tmux;
pub mod tree;
pub mod trial_merge;
pub mod watcher;
pub mod worktree;

use std::{io, os::fd::OwnedFd};

use ring::rand::{SecureRandom, SystemRandom};
use tokio::io::{Interest, unix::AsyncFd};

/// Returns the host's name as the kernel reports it, which may include a domain.
pub fn full_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// The host's name without its domain.
pub fn name() -> String {
    full_name().split('.').next().unwrap_or_default().into()
}

pub fn random_secret<const BYTES: usize>() -> [u8; BYTES] {
    let mut secret = [0; BYTES];
    SystemRandom::new().fill(&mut secret).expect("the system has randomness");
    secret
}

/// Registers a descriptor with the current runtime, for waiting until it is readable.
fn readable(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open and the same for as long as the `AsyncFd` owns it.
    #[expect(unsafe_code)]
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?)
}
