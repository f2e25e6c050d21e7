//! Defines a message's recipients and deliveries, and counts unread mail.

use std::fmt;

use uuid::Uuid;

use crate::domain::{ids::PeerId, time::WallTime};

/// The recipient that stands for every peer.
pub const EVERYONE: &str = "all";

/// Whom a message is addressed to.
#[derive(Clone, Debug, PartialEq)]
pub enum Recipient {
    Everyone,
    Peer(PeerId),
}

impl Recipient {
    /// Parses the recipient of a stored message.
    pub fn from_address(address: &str) -> Self {
        if address == EVERYONE { Self::Everyone } else { Self::Peer(PeerId::from_address(address)) }
    }

    pub fn peer(&self) -> Option<&PeerId> {
        match self {
            Self::Everyone => None,
            Self::Peer(peer) => Some(peer),
        }
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.peer().map_or(EVERYONE, PeerId::address))
    }
}

/// What caused a message that should wake its recipient. Agents may wake each other only so many times in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum WakeSource {
    Agent,
    /// A task was finished for the first time. That resets the count as a person does.
    Progress,
    Person,
}

/// The numbers of unread messages in one inbox.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Unread {
    pub all: u32,
    /// The number of unread messages that no hook has previewed.
    pub new: u32,
}

impl Unread {
    pub fn plus(self, more: Self) -> Self {
        Self { all: self.all + more.all, new: self.new + more.new }
    }

    pub fn minus(self, less: Self) -> Self {
        Self { all: self.all.saturating_sub(less.all), new: self.new.saturating_sub(less.new) }
    }
}

/// One message in one inbox.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delivery {
    pub message: Uuid,
    /// The message's number when it was sent, which orders the inbox.
    pub position: i64,
    pub previewed_at: Option<WallTime>,
    pub read_at: Option<WallTime>,
}

/// How much of a message its recipient has seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReadMark {
    /// The turn that it was printed in has failed, so it is to be delivered again.
    Unread,
    /// A hook has shown the start of a long message.
    Previewed,
    Read,
}

impl Delivery {
    /// Returns what this delivery adds to its inbox's counts.
    pub fn unread(&self) -> Unread {
        let is_unread = self.read_at.is_none();
        Unread { all: is_unread.into(), new: (is_unread && self.previewed_at.is_none()).into() }
    }

    /// Returns the delivery with the mark, or `None` if the mark would change nothing.
    pub fn marked(self, mark: ReadMark, now: WallTime) -> Option<Self> {
        match mark {
            ReadMark::Unread => Some(Self { previewed_at: None, read_at: None, ..self }).filter(|new| *new != self),
            _ if self.read_at.is_some() => None,
            ReadMark::Previewed if self.previewed_at.is_some() => None,
            ReadMark::Previewed => Some(Self { previewed_at: Some(now), ..self }),
            ReadMark::Read => Some(Self { read_at: Some(now), ..self }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::tests::wall;

    #[test]
    fn each_mark_counts_once() {
        let sent = Delivery { message: Uuid::nil(), position: 1, previewed_at: None, read_at: None };
        let previewed = sent.marked(ReadMark::Previewed, wall(1)).unwrap();
        let read = previewed.marked(ReadMark::Read, wall(2)).unwrap();
        assert_eq!([sent, previewed, read].map(|it| (it.unread().all, it.unread().new)), [(1, 1), (1, 0), (0, 0)]);
        assert_eq!(previewed.marked(ReadMark::Previewed, wall(3)), None);
        assert_eq!(read.marked(ReadMark::Read, wall(3)), None);
    }
}
