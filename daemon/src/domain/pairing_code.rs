//! Encodes and parses the pairing code that a person copies from one node to the other.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hcc_proto::{Code, Result};

use super::secret::Digest;

const PREFIX: &str = "hcc1-";
const CHECK_BYTES: usize = 4;

/// What a pairing code holds: the digest of the home's certificate, the invitation's secret and the address to dial.
#[derive(Clone, Debug, PartialEq)]
pub struct PairingCode {
    pub certificate: Digest,
    pub secret: [u8; 16],
    pub address: String,
}

impl PairingCode {
    /// Encodes the code, with a checksum that reveals an incomplete copy.
    pub fn text(&self) -> String {
        let body = [&self.certificate.0[..], &self.secret, self.address.as_bytes()].concat();
        PREFIX.to_owned() + &BASE64_URL_SAFE_NO_PAD.encode([&Digest::of(&body).0[..CHECK_BYTES], &body].concat())
    }

    /// Parses a code. White space is ignored, because a terminal may have broken the code into lines.
    pub fn parse(text: &str) -> Result<Self> {
        let read = || {
            let text: String = text.split_whitespace().collect();
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.strip_prefix(PREFIX)?).ok()?;
            let (_, body) =
                bytes.split_at_checked(CHECK_BYTES).filter(|(check, body)| Digest::of(body).0.starts_with(check))?;
            let (certificate, rest) = body.split_first_chunk()?;
            let (secret, address) = rest.split_first_chunk()?;
            Some(Self {
                certificate: Digest(*certificate),
                secret: *secret,
                address: str::from_utf8(address).ok().filter(|text| !text.contains(char::is_control))?.into(),
            })
        };
        read()
            .ok_or_else(|| Code::BadArgs.because("that is not a whole pairing code; copy it from `hccctl pair invite`"))
    }
}

/// Checks that `text` has the form `HOST:PORT`. An IPv6 address must be in brackets.
pub fn dial_address(text: &str) -> Result<&str> {
    let authority = text.parse::<http::uri::Authority>().ok();
    let is_whole = authority.is_some_and(|it| it.port_u16().is_some_and(|port| port > 0) && !it.host().is_empty());
    if !is_whole || text.contains('@') {
        return Err(Code::BadArgs.because(format!("{text:?} is not a host and port, such as devbox:7444")));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::domain::seeded(200))]

        #[test]
        fn a_code_survives_line_breaks_and_no_cut(
            certificate: [u8; 32], secret: [u8; 16], address: String, at: prop::sample::Index,
        ) {
            let code = PairingCode { certificate: Digest(certificate), secret, address };
            let text = code.text();
            let (start, end) = text.split_at(at.index(text.len()));
            prop_assert_eq!(PairingCode::parse(&format!(" {start}\r\n{end}\n")), Ok(code));
            prop_assert!(PairingCode::parse(start).is_err());
        }
    }

    #[test]
    fn an_address_has_a_host_and_a_port() {
        assert!(["box:1", "10.0.0.1:7444", "[::1]:7444"].iter().all(|good| dial_address(good).is_ok()));
        assert!(
            ["box", ":1", "box:0", "box:70000", "a@box:1", "https://box:1"]
                .iter()
                .all(|bad| dial_address(bad).is_err())
        );
    }

    #[test]
    fn an_address_that_would_act_on_a_terminal_is_refused() {
        let code = PairingCode { certificate: Digest([0; 32]), secret: [0; 16], address: "\x1b[2J:1".into() };
        assert!(PairingCode::parse(&code.text()).is_err());
    }
}
