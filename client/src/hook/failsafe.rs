//! Keeps a hook from ever breaking its agent: a hang, a panic or an error ends in exit code 0 and a word to the user.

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

use crate::{caller, output, providers::Provider, target::Target};

/// Leaves room, within the promised second, for starting and exiting on a busy machine.
const PATIENCE: Duration = Duration::from_millis(850);

pub struct Failsafe {
    provider: &'static dyn Provider,
    in_project: OnceLock<bool>,
    /// Two JSON documents would be garbage to the provider.
    answered: AtomicBool,
}

impl Failsafe {
    pub fn arm(provider: &'static dyn Provider) -> &'static Self {
        let failsafe: &Self =
            Box::leak(Box::new(Self { provider, in_project: OnceLock::new(), answered: AtomicBool::new(false) }));
        std::panic::set_hook(Box::new(|panic| failsafe.give_up(&panic.to_string())));
        // A thread, since the main one may be stuck in a read of stdin.
        thread::spawn(|| {
            thread::sleep(PATIENCE);
            failsafe.give_up("it took too long");
        });
        failsafe
    }

    pub fn set_in_project(&self, in_project: bool) {
        let _ = self.in_project.set(in_project);
    }

    /// Returns whether all of it was written and flushed.
    pub fn print(&self, answer: &Value) -> bool {
        !self.answered.swap(true, Ordering::SeqCst) && output::write(&format!("{answer}\n")) == Ok(true)
    }

    pub fn give_up(&self, why: &str) -> ! {
        self.exit_with_notice("the edit guard is off", why)
    }

    /// Ends the hook after an error that the daemon reported. With some of them its guard still works.
    pub fn fail(&self, failure: &Failure) -> ! {
        match failure.code {
            Code::StorageFailed | Code::ClockSafetyUnavailable | Code::Busy => {
                self.exit_with_notice("edits are guarded, but mail and status are not updated", &failure.message)
            }
            _ => self.give_up(&failure.message),
        }
    }

    fn exit_with_notice(&self, what: &str, why: &str) -> ! {
        // Until the input has named a directory, the hook's own is the best guess.
        let started_in_project = || Target::from_env().map_or(true, |target| caller::stands_in_project(&target, None));
        if self.in_project.get().copied().unwrap_or_else(started_in_project) {
            self.print(&self.provider.notice(&format!("hcc: {what}: {}", one_line(why, 500))));
        }
        std::process::exit(0)
    }
}
