//! The size limits. The daemon enforces them; the client checks what it would otherwise have to read whole.

use crate::{Code, Failure, Result};

/// A size limit in bytes, with its wording for error messages.
#[derive(Clone, Copy)]
pub struct Limit {
    pub bytes: usize,
    label: &'static str,
}

pub const NAME: Limit = Limit { bytes: 128, label: "128 bytes" };
pub const TITLE: Limit = Limit { bytes: 1 << 10, label: "1 KiB" };
pub const PATH: Limit = Limit { bytes: 4 << 10, label: "4 KiB" };
pub const BODY: Limit = Limit { bytes: 1 << 20, label: "1 MiB" };
pub const HOOK_INPUT: Limit = Limit { bytes: 64 << 20, label: "64 MiB" };
/// The limit of a whole request. It leaves room for the largest one that is within the other limits.
pub const REQUEST: Limit = Limit { bytes: 8 << 20, label: "8 MiB" };

/// The most resources in one acquire, and the most items in any other list of a request.
pub const ITEMS: usize = 1000;
/// The most watches and waits that may be open at once.
pub const STREAMS: usize = 1024;
/// The most calls whose reply has not begun.
pub const CALLS: usize = 2048;
/// The longest TTL, wait or age, in seconds: ten years.
pub const DURATION_SEC: i64 = 3650 * 86_400;

impl Limit {
    pub fn check(self, what: &str, size: usize) -> Result<()> {
        if size > self.bytes { Err(self.exceeded(what)) } else { Ok(()) }
    }

    pub fn exceeded(self, what: &str) -> Failure {
        Code::TooLarge.because(format!("the {what} is over the limit of {}", self.label)).with("limit", self.bytes)
    }
}

pub fn check_items(what: &str, count: usize) -> Result<()> {
    if count > ITEMS {
        return Err(Code::TooLarge
            .because(format!("{count} {what} are over the limit of {ITEMS}"))
            .with("limit", ITEMS));
    }
    Ok(())
}
