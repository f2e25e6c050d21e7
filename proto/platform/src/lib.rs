//! What both programs ask of the host: hcc's folders, project lookup, processes and TLS.

pub mod data_dir;
pub mod durable;
pub mod git;
pub mod locate;
pub mod process;
pub mod tls;
pub mod walk;
