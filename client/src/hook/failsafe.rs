//! Keeps a hook from breaking its agent: a hang, a panic or an error ends in exit code 0 and a notice for the user.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use hcc_proto::{Code, Failure, text::one_line};
use serde_json::Value;

use crate::{caller, output, providers::Hooked, target::Target};

/// How long a hook may run. The rest of its one second is left for starting and exiting on a busy machine.
const PATIENCE: Duration = Duration::from_millis(850);

/// Prints a hook's one answer, and ends the hook safely if anything goes wrong.
pub struct Failsafe {
    provider: &'static dyn Hooked,
    /// The product that has sent the input, once that is known. It may be another than `provider`.
    sender: OnceLock<&'static dyn Hooked>,
    /// Whether the event concerns a project. Outside a project, a failure is silent.
    in_project: OnceLock<bool>,
    /// Set by the first answer, because the provider cannot parse two JSON documents.
    answered: AtomicBool,
}

impl Failsafe {
    /// Installs the panic handler and starts the timer, either of which ends the hook.
    pub fn arm(provider: &'static dyn Hooked) -> &'static Self {
        let failsafe: &Self = Box::leak(Box::new(Self {
            provider,
            sender: OnceLock::new(),
            in_project: OnceLock::new(),
            answered: AtomicBool::new(false),
        }));
        std::panic::set_hook(Box::new(|panic| failsafe.give_up(&panic.to_string())));
        // The timer has its own thread, since the main one may be stuck in a read of stdin.
        thread::spawn(|| {
            thread::sleep(PATIENCE);
            failsafe.give_up("it took too long");
        });
        failsafe
    }

    pub fn set_sender(&self, sender: &'static dyn Hooked) {
        let _ = self.sender.set(sender);
    }

    pub fn set_in_project(&self, in_project: bool) {
        let _ = self.in_project.set(in_project);
    }

    /// Prints the answer, unless one was printed already. Returns whether all of it was written and flushed.
    pub fn print(&self, answer: &Value) -> bool {
        !self.answered.swap(true, Ordering::SeqCst) && output::write(&format!("{answer}\n")) == Ok(true)
    }

    /// Exits with code 0. In a project, it first tells the user that the edit guard is off.
    pub fn give_up(&self, why: &str) -> ! {
        self.exit_with_notice("the edit guard is off", why)
    }

    /// Ends the hook after a failed call. After some errors the daemon still guards edits, and the notice says so.
    pub fn fail(&self, failure: &Failure) -> ! {
        match failure.code {
            Code::StorageFailed | Code::ClockSafetyUnavailable | Code::Busy => {
                self.exit_with_notice("edits are guarded, but mail and status are not updated", &failure.message)
            }
            _ => self.give_up(&failure.message),
        }
    }

    fn exit_with_notice(&self, what: &str, why: &str) -> ! {
        // Until the hook's input has named a directory, the hook's own directory is the best guess.
        let started_in_project = || Target::from_env().map_or(true, |target| caller::stands_in_project(&target, None));
        if self.in_project.get().copied().unwrap_or_else(started_in_project) {
            self.print(
                &self.sender.get().unwrap_or(&self.provider).notice(&format!("hcc: {what}: {}", one_line(why, 500))),
            );
        }
        std::process::exit(0)
    }
}
