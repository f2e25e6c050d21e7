//! Tracks what an agent has been told, so that a hook sends only what is new.

use std::collections::BTreeSet;

use crate::domain::{locks::GrantKey, time::Uptime};

/// Mail and reminders can keep an agent from stopping at most this many times in a row.
const MAX_STOPS_BLOCKED: u32 = 3;
/// How long a message stays reserved for the hook that is printing it, so that a concurrent hook does not print it too.
/// A hook runs for a second at most.
const OFFER_MS: i64 = 2000;

/// The parts of an agent's context that are sent again when they change: its task, its locks, others' locks, the
/// partner node and its next action.
pub type Sections = [String; 5];

/// The revisions of the data that the [`Sections`] are built from. While they stay the same, nothing is rebuilt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ContextVersion {
    pub locks: u64,
    pub peers: u64,
    pub tasks: u64,
    /// Whether the link is synced. It is `None` if the project is not shared.
    pub link: Option<bool>,
}

/// Something that an agent should not stop with unawares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Held {
    Task(i64),
    Lock(GrantKey),
}

/// What one agent has been told so far, and which messages its hooks are printing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Briefing {
    is_introduced: bool,
    /// The version for which the agent has been sent every section.
    version: Option<ContextVersion>,
    sent: Sections,
    /// The numbers of the messages that hooks are printing, each with the time at which its reservation ends.
    offered: Vec<(i64, Uptime)>,
    stops_blocked: u32,
    /// The messages that were printed before the model's latest request, with no sign yet that it was answered.
    sent_before_a_request: Vec<i64>,
    /// The messages that were printed after a tool in this turn. The next tool may be from the same answer of the
    /// model, so only the end of the turn proves that the model has seen them.
    sent_after_a_tool: Vec<i64>,
    reminded_of: BTreeSet<Held>,
}

impl Briefing {
    /// Makes the next hook send the whole context again.
    pub fn start_over(&mut self) {
        self.is_introduced = false;
        self.version = None;
        self.sent = Sections::default();
    }

    /// Whether the agent has been given the introduction, which says who it is and how to use hcc.
    pub fn is_introduced(&self) -> bool {
        self.is_introduced
    }

    /// Whether the agent has been sent every section of `version`.
    pub fn is_current(&self, version: ContextVersion) -> bool {
        self.version == Some(version)
    }

    /// Passes each changed section to `send`, which returns whether the section fitted. A later hook sends the rest.
    pub fn update(&mut self, version: ContextVersion, sections: Sections, mut send: impl FnMut(&str) -> bool) {
        self.is_introduced = true;
        self.version = Some(version);
        for (section, sent) in sections.into_iter().zip(&mut self.sent) {
            if section == *sent || send(&section) {
                *sent = section;
            } else {
                self.version = None;
            }
        }
    }

    /// Returns the numbers of the messages that another hook is printing.
    pub fn offered(&self, now: Uptime) -> Vec<i64> {
        self.offered.iter().filter(|(_, until)| *until > now).map(|(number, _)| *number).collect()
    }

    /// Reserves these messages for the hook that is about to print them.
    pub fn offer(&mut self, numbers: impl Iterator<Item = i64>, now: Uptime) {
        self.offered.retain(|(_, until)| *until > now);
        self.offered.extend(numbers.map(|number| (number, now + OFFER_MS)));
    }

    /// Ends the reservation of these messages.
    pub fn withdraw_offers(&mut self, numbers: &[i64]) {
        self.offered.retain(|(number, _)| !numbers.contains(number));
    }

    /// Notes messages that a hook prints, and that the model has yet to see.
    pub fn note_sent(&mut self, numbers: impl Iterator<Item = i64>, is_after_a_tool: bool) {
        if is_after_a_tool { &mut self.sent_after_a_tool } else { &mut self.sent_before_a_request }.extend(numbers);
    }

    /// Notes that a turn starts. What an interrupted one has printed is part of its first request.
    pub fn note_turn_start(&mut self) {
        self.sent_before_a_request.append(&mut self.sent_after_a_tool);
        self.stops_blocked = 0;
    }

    /// Notes that the model has called a tool, and so has seen what was printed before its request.
    pub fn note_tool_call(&mut self) {
        self.sent_before_a_request.clear();
    }

    /// Notes that the agent itself has answered or acknowledged a message.
    pub fn note_seen(&mut self, number: i64) {
        self.sent_before_a_request.retain(|sent| *sent != number);
        self.sent_after_a_tool.retain(|sent| *sent != number);
    }

    /// Ends the turn, and returns the messages that the model may not have seen if the turn failed.
    pub fn take_unproven(&mut self) -> Vec<i64> {
        [std::mem::take(&mut self.sent_before_a_request), std::mem::take(&mut self.sent_after_a_tool)].concat()
    }

    /// Notes what the agent holds as it stops. Returns whether it has yet to be reminded of any of that.
    pub fn remind_of(&mut self, held: BTreeSet<Held>) -> bool {
        let is_due = !held.is_subset(&self.reminded_of);
        self.reminded_of = held;
        is_due
    }

    /// Whether new mail or a reminder may keep the agent from stopping.
    pub fn may_block_stop(&self) -> bool {
        self.stops_blocked < MAX_STOPS_BLOCKED
    }

    /// Counts a blocked stop, or resets the count if `was_blocked` is false.
    pub fn count_stop(&mut self, was_blocked: bool) {
        self.stops_blocked = if was_blocked { self.stops_blocked + 1 } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_that_had_no_room_is_sent_later_and_alone() {
        let version = ContextVersion { locks: 1, peers: 1, tasks: 1, link: None };
        let sections = ["a", "b", "c", "", "e"].map(String::from);
        let mut briefing = Briefing::default();
        briefing.update(version, sections.clone(), |section| section != "b");
        assert!(briefing.is_introduced() && !briefing.is_current(version));

        let mut sent = String::new();
        briefing.update(version, sections, |section| {
            sent += section;
            true
        });
        assert_eq!((sent.as_str(), briefing.is_current(version)), ("b", true));
    }
}
