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

/// The text of each open prompt or error, by the subagent that it belongs to. The main agent is `None`. A text may hold
/// a command line, so it is never stored.
#[derive(Clone, Debug, Default)]
pub struct Details(BTreeMap<Option<String>, String>);

impl Details {
    pub fn text(&self) -> Option<&str> {
        self.0.values().find(|text| !text.is_empty()).map(String::as_str)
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
        let has_failed = current.is_some_and(|attention| attention.reason == AttentionReason::Error);
        let (reason, text) = match sign {
            Sign::StillAsks if current.is_some() => return current,
            Sign::Idles if has_failed => return current,
            Sign::Asks(text) => (AttentionReason::Permission, text),
            Sign::StillAsks => (AttentionReason::Permission, ""),
            Sign::Fails(text) => (AttentionReason::Error, text),
            Sign::Idles | Sign::Acts => {
                self.0.remove(subagent);
                return current.filter(|_| !self.0.is_empty());
            }
            Sign::UserActs => {
                self.0.clear();
                return None;
            }
        };
        self.0.insert(subagent.clone(), text.into());
        Some(Attention { reason, since: now })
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
        assert_eq!(after(&[("", Fails("429")), ("", Acts)]), "");
    }
}
