//! The engine makes every decision, one after another, on a thread of its own. Nobody hears of a decision before it
//! is on disk.
//!
//! - [`handle`] is the way in. It puts jobs in the queue, and gives out the last committed state.
//! - [`worker`] takes a batch of jobs from the queue, and runs it in one [`transaction`].
//! - [`commands`] has the work itself, in one file for each subject.
//! - [`state`] is what the engine keeps in memory.
//! - [`rounds`] holds a cluster's commands until this host has their project's head, and then decides them.
//! - [`standby`] keeps the connections served during a slow write.

pub mod commands;
pub mod handle;
pub mod job;
pub mod pending;
pub mod rounds;
pub mod standby;
pub mod state;
pub mod thread;
pub mod transaction;
pub mod worker;

use hcc_proto::{Code, Failure};

pub fn stopping() -> Failure {
    Code::RuntimeNotRunning.because("hccd is stopping; `hccctl up` on its host starts it again")
}
