//! Decides when an agent waits for a person: at a permission prompt, or after a turn that failed.

use std::collections::BTreeMap;

use crate::domain::time::WallTime;

/// Says that only a person can move an agent. It is stored, and the partner sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    pub reason: AttentionReason,
    pub since: WallTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum AttentionReason {
    Permission,
    Error,
}

/// What a hook shows of the agent or subagent that it comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign<'a> {
    /// It has put up a permission prompt with this text.
    Asks(&'a str),
    /// Some prompt of the session is still open.
    StillAsks,
    /// Its turn has failed with this error.
    Fails(&'a str),
    /// It waits for the user's next words, with no prompt open.
    Idles,
    Acts,
    /// The user has typed a prompt, or the session has started afresh.
    UserActs,
}

/// Each open prompt or error with its text, by the subagent that it belongs to. The main agent is `None`. A text may
/// hold a command line, so it is never stored.
#[derive(Clone, Debug, Default)]
pub struct Details(BTreeMap<Option<String>, (Attention, String)>);

impl Details {
    fn newest(&self) -> Option<&(Attention, String)> {
        self.0.values().max_by_key(|(attention, _)| attention.since)
    }

    pub fn text(&self) -> Option<&str> {
        self.newest().map(|(_, text)| text.as_str()).filter(|text| !text.is_empty())
    }

    /// Applies a sign of `subagent` to the `current` attention, and returns the new one. A subagent in the background
    /// goes on while its parent waits, and the reverse, so each one's hooks end only its own wait.
    pub fn apply(
        &mut self,
        current: Option<Attention>,
        subagent: &Option<String>,
        sign: Sign,
        now: WallTime,
    ) -> Option<Attention> {
        // After a restart only the attention is known. It is taken for the main agent's.
        if let Some(restored) = current.filter(|_| self.0.is_empty()) {
            self.0.insert(None, (restored, String::new()));
        }
        let has = |reason| self.0.values().any(|(attention, _)| attention.reason == reason);
        let new = |reason, text: &str| (Attention { reason, since: now }, text.to_owned());
        match sign {
            Sign::StillAsks if has(AttentionReason::Permission) => {}
            Sign::Idles if has(AttentionReason::Error) => {}
            Sign::Asks(text) => drop(self.0.insert(subagent.clone(), new(AttentionReason::Permission, text))),
            Sign::StillAsks => drop(self.0.insert(subagent.clone(), new(AttentionReason::Permission, ""))),
            Sign::Fails(text) => drop(self.0.insert(subagent.clone(), new(AttentionReason::Error, text))),
            Sign::Idles | Sign::Acts => drop(self.0.remove(subagent)),
            Sign::UserActs => self.0.clear(),
        }
        self.newest().map(|(attention, _)| *attention)
    }
}

#[cfg(test)]
mod tests {
    use super::{Sign::*, *};

    /// Returns the reason, the index of the sign that set it, and the text. An empty name is the main agent's.
    fn after(signs: &[(&str, Sign)]) -> String {
        let (mut details, mut attention) = (Details::default(), None);
        for ((name, sign), time) in signs.iter().zip(0..) {
            let subagent = Some(name.to_string()).filter(|name| !name.is_empty());
            attention = details.apply(attention, &subagent, *sign, WallTime::from_millis(time));
        }
        let describe =
            |it: Attention| format!("{:?} {} {}", it.reason, it.since.millis(), details.text().unwrap_or("-"));
        attention.map(describe).unwrap_or_default()
    }

    #[test]
    fn a_prompt_ends_with_the_next_hook_of_whoever_put_it_up() {
        assert_eq!(after(&[("", Asks("rm")), ("sub", Acts), ("", StillAsks)]), "Permission 0 rm");
        assert_eq!(after(&[("sub", Asks("rm")), ("", Acts), ("", Idles)]), "Permission 0 rm");
        assert_eq!(after(&[("", Asks("rm")), ("sub", Asks("mv")), ("", Acts)]), "Permission 1 mv");
        assert_eq!(after(&[("", Asks("rm")), ("", Acts), ("", StillAsks)]), "Permission 2 -");
        assert_eq!(after(&[("sub", Asks("rm")), ("", StillAsks), ("sub", Acts)]), "");
        assert_eq!(after(&[("sub", Asks("rm")), ("", UserActs)]), "");
        assert_eq!(after(&[("", Asks("rm")), ("", Idles)]), "");
    }

    #[test]
    fn an_error_lasts_until_the_next_turn() {
        assert_eq!(after(&[("", Fails("429")), ("", Idles), ("sub", Acts)]), "Error 0 429");
        assert_eq!(after(&[("", Fails("429")), ("sub", Asks("rm")), ("sub", Acts), ("", Idles)]), "Error 0 429");
        assert_eq!(after(&[("", Fails("429")), ("", Acts)]), "");
    }
}
