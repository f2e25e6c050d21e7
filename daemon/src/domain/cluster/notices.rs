//! Numbers the daemon's notices. One that is written without the head cannot draw from the project's numbers, so it
//! gets a negative number until it is sent. No message anywhere else has that number, so it is never mistaken.

use imbl::Vector;

/// A hook names a notice by its temporary number for at most one turn, so only the latest numberings are kept.
const KEPT: usize = 1024;

/// The numbers that one commit gives to the notices from `oldest` down to `newest`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Numbering {
    pub oldest: i64,
    pub newest: i64,
    /// The number that `oldest` gets.
    pub first: i64,
}

impl Numbering {
    /// A notice's final number is this minus its temporary one.
    pub fn offset(self) -> i64 {
        self.first + self.oldest
    }

    pub fn last(self) -> i64 {
        self.offset() - self.newest
    }
}

#[derive(Clone, Debug, Default)]
pub struct Numberings(Vector<Numbering>);

impl Numberings {
    pub fn add(&mut self, numbering: Numbering) {
        self.0.push_front(numbering);
        self.0.truncate(KEPT.min(self.0.len()));
    }

    /// Returns the number that a message has now.
    pub fn current(&self, number: i64) -> i64 {
        let covers = |it: &&Numbering| (it.newest..=it.oldest).contains(&number);
        if number > 0 { number } else { self.0.iter().find(covers).map_or(number, |it| it.offset() - number) }
    }
}

pub fn is_temporary(number: i64) -> bool {
    number < 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notices_keep_their_order_and_other_numbers_stay() {
        let mut numberings = Numberings::default();
        numberings.add(Numbering { oldest: -1, newest: -2, first: 41 });
        numberings.add(Numbering { oldest: -3, newest: -3, first: 50 });
        assert_eq!([-1, -2, -3, -4, 7].map(|number| numberings.current(number)), [41, 42, 50, -4, 7]);
    }
}
