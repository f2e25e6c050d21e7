//! Learns of process exits from the kernel, and sends signals to processes.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(target_os = "linux")]
pub use linux::Exits;
#[cfg(target_os = "linux")]
pub use linux::signal;
#[cfg(target_os = "macos")]
pub use macos::Exits;
#[cfg(target_os = "macos")]
pub use macos::signal;
