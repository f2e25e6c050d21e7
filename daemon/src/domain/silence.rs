//! The times that keep a lock from having two firm holders while its owner's node cannot be heard.

/// How long another node's lock outlasts its lease while that node is cut off. By then, it has long been showing the
/// lock as provisional.
pub const CUT_ALLOWANCE_MS: i64 = 120_000;

/// A link that has died is noticed within this time.
pub const LINK_LOSS_NOTICED_WITHIN_MS: i64 = 20_000;
