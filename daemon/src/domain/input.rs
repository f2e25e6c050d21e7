//! Validates what callers send. Each check returns the value in the form in which it is stored, and `what` names the
//! value in the error message.

use hcc_proto::{Code, Result, limits, limits::Limit};
use uuid::Uuid;

use crate::domain::{ids::PeerId, mail::EVERYONE};

/// Trims `text`, and checks that it is not empty and has no line break or other control character.
pub fn line<'a>(what: &str, text: &'a str, limit: Limit) -> Result<&'a str> {
    let text = filled(what, text.trim(), limit)?;
    if text.contains(char::is_control) {
        return Err(Code::BadArgs.because(format!("the {what} holds a line break or another control character")));
    }
    Ok(text)
}

/// Checks `text` as [`any`] does, and also refuses a blank one.
pub fn filled<'a>(what: &str, text: &'a str, limit: Limit) -> Result<&'a str> {
    if text.trim().is_empty() {
        return Err(Code::BadArgs.because(format!("the {what} is empty")));
    }
    any(what, text, limit)
}

/// Checks that `text` is within `limit` and has no NUL byte. It may be empty.
pub fn any<'a>(what: &str, text: &'a str, limit: Limit) -> Result<&'a str> {
    limit.check(what, text.len())?;
    if text.contains('\0') {
        return Err(Code::BadArgs.because(format!("the {what} holds a NUL byte, so it is not text")));
    }
    Ok(text)
}

/// Checks an optional short name, such as a role or a kind.
pub fn label(what: &str, text: Option<&str>) -> Result<Option<String>> {
    text.map(|text| line(what, text, limits::NAME).map(String::from)).transpose()
}

pub fn peer_name(text: &str) -> Result<&str> {
    let name = line("peer name", text, limits::NAME)?;
    if name == EVERYONE || name.contains('@') || name.starts_with('-') {
        let rule = "it cannot be `all`, hold `@` or start with `-`";
        return Err(Code::BadArgs.because(format!("{name:?} cannot name a peer: {rule}")));
    }
    Ok(name)
}

/// Checks the name of a peer of this node.
pub fn local_peer(text: &str) -> Result<PeerId> {
    peer_name(text).map(PeerId::local)
}

pub fn id<Id: From<Uuid>>(what: &str, text: &str) -> Result<Id> {
    text.parse::<Uuid>().map(Id::from).map_err(|_| Code::BadArgs.because(format!("the {what} is not a UUID")))
}

/// Checks that a duration is between `least` seconds and ten years.
pub fn seconds(what: &str, seconds: i64, least: i64) -> Result<i64> {
    if !(least..=limits::DURATION_SEC).contains(&seconds) {
        return Err(Code::BadArgs.because(format!("the {what} must be from {least} s to ten years, not {seconds} s")));
    }
    Ok(seconds)
}

/// Parses one of an enum's variants. The error lists the valid ones.
pub fn word<T: std::str::FromStr + strum::VariantNames>(what: &str, text: &str) -> Result<T> {
    text.parse().map_err(|_| Code::BadArgs.because(format!("{text:?} is no {what}; use {}", T::VARIANTS.join(", "))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peer_names() {
        assert_eq!(peer_name(" 小明 "), Ok("小明"));
        for bad in ["", " ", "all", "a@b", "-a", "a\nb", "a\x1b[0m"] {
            assert_eq!(peer_name(bad).unwrap_err().code, Code::BadArgs, "{bad:?}");
        }
        assert!(peer_name(&"x".repeat(128)).is_ok());
        assert_eq!(peer_name(&"x".repeat(129)).unwrap_err().code, Code::TooLarge);
    }
}
