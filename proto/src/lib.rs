//! The `hcc.v1` API, and what the daemon and its clients must agree on.

pub mod address;
mod conflict;
pub mod duration;
pub mod failure;
pub mod limits;
mod rpc;
pub mod text;

/// The generated messages and servers.
pub mod pb {
    tonic::include_proto!("hcc.v1");
}

pub use failure::{Code, Failure, Result};
pub use rpc::{HasCall, HasPage, HasRows, METHODS, Rpc};

/// The API as an encoded `FileDescriptorSet`.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The daemon's version, which every reply carries in [`VERSION_HEADER`].
pub const VERSION: &str = concat!("hccd/", env!("CARGO_PKG_VERSION"));
pub const VERSION_HEADER: &str = "server";

/// The variable that makes the guard let a discard or a commit through, when it is set to 1 in front of that command.
pub const DISCARD_OVERRIDE: &str = "HCC_ALLOW_DISCARD";

/// The peer that stands for the user. It can be mailed in every project, and its unread mail is listed as a need.
pub const HUMAN: &str = "human";

/// The prefix of mail that is typed into a terminal, by which a hook tells it from the user's own words.
pub const TYPED_MAIL: &str = "[hcc] Typed by hcc, not by your user.";

/// The token in a call's `authorization` header.
pub fn bearer(headers: &http::HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get("authorization")?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

#[cfg(test)]
#[test]
fn the_scheme_may_be_in_any_case() {
    let token_in = |value: &str| {
        let headers = http::HeaderMap::from_iter([(http::header::AUTHORIZATION, value.parse().unwrap())]);
        bearer(&headers).map(String::from)
    };
    assert_eq!(
        ["Bearer a", "bearer a", "Basic a", "a"].map(token_in),
        [Some("a".into()), Some("a".into()), None, None]
    );
}
