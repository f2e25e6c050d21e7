//! Gives out the numbers that people type for tasks, messages and handoffs, and tracks the highest lock fence.

use crate::domain::ids::ProjectId;

/// The kinds of rows that get a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Numbered {
    Task,
    Message,
    Handoff,
}

/// The highest numbers and the highest fence that a project has given out.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
pub struct Counters {
    pub task: i64,
    pub message: i64,
    pub handoff: i64,
    pub fence: i64,
}

/// Which numbers a node may give out. In a shared project one node takes the odd ones and the other the even ones,
/// so that neither has to ask.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Parity {
    Any,
    Odd,
    Even,
}

impl Counters {
    /// Returns the higher value of each counter.
    pub fn at_least(self, other: Self) -> Self {
        Self {
            task: self.task.max(other.task),
            message: self.message.max(other.message),
            handoff: self.handoff.max(other.handoff),
            fence: self.fence.max(other.fence),
        }
    }

    pub fn highest(mut self, kind: Numbered) -> i64 {
        *self.counter(kind)
    }

    /// Gives out the next number.
    pub fn draw(&mut self, kind: Numbered, parity: Parity) -> i64 {
        let counter = self.counter(kind);
        *counter += 1;
        let drawn = if *counter % 2 == 1 { Parity::Odd } else { Parity::Even };
        if parity != Parity::Any && parity != drawn {
            *counter += 1;
        }
        *counter
    }

    fn counter(&mut self, kind: Numbered) -> &mut i64 {
        match kind {
            Numbered::Task => &mut self.task,
            Numbered::Message => &mut self.message,
            Numbered::Handoff => &mut self.handoff,
        }
    }
}

/// A number that more than one row has, because both nodes or two merged projects gave it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Clash {
    pub project: ProjectId,
    pub kind: Numbered,
    pub number: i64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nodes_of_a_pair_draw_different_numbers() {
        let next = |task, parity| Counters { task, ..Counters::default() }.draw(Numbered::Task, parity);
        assert_eq!([4, 5].map(|last| next(last, Parity::Any)), [5, 6]);
        assert_eq!([4, 5].map(|last| next(last, Parity::Odd)), [5, 7]);
        assert_eq!([4, 5].map(|last| next(last, Parity::Even)), [6, 6]);
    }
}
