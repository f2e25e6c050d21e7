//! What the system says about other processes.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;

const MAX_ANCESTORS: usize = 64;

#[derive(Clone, Debug)]
pub struct Stat {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    /// Together with [`boot_id`], it tells this process from any other that has its pid.
    pub start: u64,
    /// The device number of its controlling terminal, or 0.
    pub terminal: i32,
    /// Forked and never given another program, as a shell's `$(…)` is.
    pub is_subshell: bool,
    pub in_foreground: bool,
}

/// The process, then its ancestors. Each is read only when it is asked for.
pub fn lineage(pid: u32) -> impl Iterator<Item = Stat> {
    let mut next = Some(pid);
    std::iter::from_fn(move || stat(next.take()?).inspect(|stat| next = Some(stat.parent))).take(MAX_ANCESTORS)
}
