//! Shows progress on stderr, but only if that is a terminal.

use std::io::IsTerminal;

use crate::output;

pub fn show_progress(text: &str) {
    if std::io::stderr().is_terminal() {
        output::remark(text);
    }
}

/// A progress line that is rewritten in place, and erased when it is dropped.
#[derive(Default)]
pub struct ProgressLine {
    is_shown: bool,
}

impl ProgressLine {
    pub fn show(&mut self, text: &str) {
        if std::io::stderr().is_terminal() {
            eprint!("\r{text}\x1b[K");
            self.is_shown = true;
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.is_shown {
            self.show("");
        }
    }
}
