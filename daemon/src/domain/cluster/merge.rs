//! Decides between this host's note and the cluster's, when both had one under the same key before they met.
//!
//! Other rows have keys that only copies of one row share.

use crate::domain::time::WallTime;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keep {
    Shared,
    Local,
    /// The local note gets another key.
    Both,
}

pub struct LocalNote {
    pub updated_at: WallTime,
    pub was_written_here: bool,
}

/// `shared_at` is when the cluster's note was written, or `None` if it has been deleted there. `apart_since` is when
/// this host stopped sharing the project with a partner or a cluster, if it ever shared it.
pub fn note(local: LocalNote, shared_at: Option<WallTime>, apart_since: Option<WallTime>) -> Keep {
    let is_a_copy = apart_since.is_some_and(|since| local.updated_at < since || !local.was_written_here);
    match shared_at {
        Some(shared_at) if is_a_copy && local.updated_at > shared_at => Keep::Local,
        _ if is_a_copy => Keep::Shared,
        Some(shared_at) if apart_since.is_none_or(|since| shared_at >= since) => Keep::Both,
        _ => Keep::Local,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_is_dropped_only_if_it_is_an_old_copy() {
        let keep = |local, shared: Option<i64>, apart: Option<i64>| {
            let local = LocalNote { updated_at: WallTime::from_millis(local), was_written_here: true };
            note(local, shared.map(WallTime::from_millis), apart.map(WallTime::from_millis))
        };
        assert_eq!([keep(1, Some(2), None), keep(1, None, None)], [Keep::Both, Keep::Local]);
        assert_eq!([keep(1, Some(7), Some(5)), keep(1, None, Some(5))], [Keep::Shared; 2]);
        assert_eq!([keep(6, Some(1), Some(5)), keep(6, None, Some(5)), keep(4, Some(1), Some(5))], [Keep::Local; 3]);
        assert_eq!(keep(6, Some(7), Some(5)), Keep::Both);
    }
}
