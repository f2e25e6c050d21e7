//! The groups of event types. A type is a group, a full stop and a name, such as `task.done`.

/// The groups of the events that hccd writes. Imported events may have others.
pub const GROUPS: [&str; 14] = [
    "change", "clock", "guard", "handoff", "lock", "merge", "message", "note", "peer", "plan", "project", "task",
    "team", "terminal",
];

/// Whether a type is one of [`GROUPS`], or is in one.
pub fn has_known_group(kind: &str) -> bool {
    GROUPS.contains(&kind.split_once('.').map_or(kind, |(group, _)| group))
}
