//! What an agent has been told, so that a hook sends only what is new.

use crate::domain::time::Uptime;

/// How many times in a row mail keeps a stopping agent going.
const MAX_STOPS_BLOCKED: u32 = 3;
/// Mail that one hook is printing is not given to another that runs beside it. A hook lives for a second at most.
const OFFER_MS: i64 = 2000;

/// The parts of an agent's context that are sent again when they change: its task, its locks, others' locks, the
/// partner node and its next action.
pub type Sections = [String; 5];

/// Changes whenever something that the sections are made from does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ContextVersion {
    pub locks: u64,
    pub peers: u64,
    pub tasks: u64,
    /// Whether the link is synced, in a project that is shared.
    pub link: Option<bool>,
}

#[derive(Clone, Debug, Default)]
pub struct Briefing {
    is_introduced: bool,
    /// The version of which the agent has been sent every section.
    version: Option<ContextVersion>,
    sent: Sections,
    /// The numbers of the messages that a hook is printing, each with the end of that offer.
    offered: Vec<(i64, Uptime)>,
    stops_blocked: u32,
}

impl Briefing {
    /// Makes the next hook send the whole context again.
    pub fn start_over(&mut self) {
        self.is_introduced = false;
        self.version = None;
        self.sent = Sections::default();
    }

    pub fn is_introduced(&self) -> bool {
        self.is_introduced
    }

    pub fn is_current(&self, version: ContextVersion) -> bool {
        self.version == Some(version)
    }

    /// Passes each changed section to `send`, which returns whether it had room. The rest go with a later hook.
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

    pub fn offer(&mut self, numbers: impl Iterator<Item = i64>, now: Uptime) {
        self.offered.retain(|(_, until)| *until > now);
        self.offered.extend(numbers.map(|number| (number, now + OFFER_MS)));
    }

    pub fn withdraw_offers(&mut self, numbers: &[i64]) {
        self.offered.retain(|(number, _)| !numbers.contains(number));
    }

    /// Whether new mail may keep the agent from stopping.
    pub fn may_block_stop(&self) -> bool {
        self.stops_blocked < MAX_STOPS_BLOCKED
    }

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
