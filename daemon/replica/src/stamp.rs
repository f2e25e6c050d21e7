//! Stamps, version vectors, and the decision between two versions of a row.

use std::collections::BTreeMap;

/// The number of low bits of a clock value that count writes. The bits above them are Unix milliseconds.
const COUNTER_BITS: u32 = 16;
/// The clock value of rows that were there before their table was registered.
pub const LOWEST_CLOCK: i64 = 1;
/// The highest date, in milliseconds, that is added to [`LOWEST_CLOCK`] for a row from before registration. The sum is
/// a clock value of January 1970, so any later write wins.
pub const LATEST_DATE_MS: i64 = 1 << 46;

pub fn clock_at(unix_ms: i64) -> i64 {
    unix_ms.saturating_mul(1 << COUNTER_BITS)
}

pub fn unix_ms(clock: i64) -> i64 {
    clock >> COUNTER_BITS
}

/// The version of a row: a hybrid logical clock value and the id of its writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp {
    pub clock: i64,
    pub writer: i64,
}

/// A version vector. For each writer it holds the clock value up to which a node has all its writes or their
/// successors.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vector(pub(crate) BTreeMap<i64, i64>);

impl Vector {
    /// Whether a node with this vector has all that a node with `other` had.
    pub fn includes(&self, other: &Self) -> bool {
        other.stamps().all(|stamp| self.covers(stamp))
    }

    pub(crate) fn covers(&self, stamp: Stamp) -> bool {
        self.0.get(&stamp.writer).is_some_and(|clock| *clock >= stamp.clock)
    }

    pub(crate) fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.0.iter().map(|(writer, clock)| Stamp { clock: *clock, writer: *writer })
    }

    pub(crate) fn join(&mut self, other: &Self) {
        for Stamp { clock, writer } in other.stamps() {
            self.0.entry(writer).and_modify(|own| *own = clock.max(*own)).or_insert(clock);
        }
    }

    /// Returns the part of this vector that `other` does not cover.
    pub(crate) fn beyond(&self, other: &Self) -> Self {
        Self(self.stamps().filter(|stamp| !other.covers(*stamp)).map(|stamp| (stamp.writer, stamp.clock)).collect())
    }

    pub(crate) fn highest_clock(&self) -> i64 {
        self.0.values().copied().max().unwrap_or(0)
    }
}

/// What to do with the partner's version of a row.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Ignore,
    Take,
    /// The two versions were concurrent, so the higher stamp wins.
    Contest {
        theirs_wins: bool,
    },
}

/// Decides between the partner's version of a row and this node's, given what each node has seen.
pub fn judge(theirs: Stamp, mine: Option<Stamp>, my_seen: &Vector, their_seen: &Vector) -> Verdict {
    match mine {
        _ if my_seen.covers(theirs) || mine == Some(theirs) => Verdict::Ignore,
        Some(mine) if !their_seen.covers(mine) => Verdict::Contest { theirs_wins: theirs > mine },
        _ => Verdict::Take,
    }
}
