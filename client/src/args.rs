//! Arguments and value parsers that several commands share.

use std::{
    ffi::{OsStr, OsString},
    io::Read,
    path::Path,
    str::FromStr,
    time::Duration,
};

use clap::builder::{OsStringValueParser, TypedValueParser};
pub use hcc_proto::duration::parse as duration;
use hcc_proto::{Code, Failure, Result, limits};

#[derive(clap::Args, Default)]
pub struct Actor {
    /// Act as this peer, instead of the agent or terminal that runs the command
    #[arg(long, visible_alias = "from", value_name = "NAME")]
    pub peer: Option<String>,
}

// The number of a task, message or handoff, with or without `--id`.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Id {
    /// Its number
    #[arg(value_name = "ID", value_parser = number)]
    number: Option<i64>,
    /// The same as ID
    #[arg(long, value_parser = number)]
    id: Option<i64>,
}

impl Id {
    pub fn get(&self) -> i64 {
        self.number.or(self.id).unwrap_or_default()
    }
}

/// Joins an option with a value such as "- first point", which clap would take for a flag. A value that does look
/// like a flag stays an error: it means that the real value is missing.
pub fn attach_dashed_text(args: &[OsString]) -> Vec<OsString> {
    let is_flag = |word: &str| {
        let name = word
            .strip_prefix("--")
            .or(word.strip_prefix('-'))
            .and_then(|rest| rest.split('=').next())
            .unwrap_or_default();
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let (own, for_a_command) = args.split_at(args.iter().position(|arg| arg == "--").unwrap_or(args.len()));
    let mut joined: Vec<OsString> = Vec::new();
    for arg in own {
        let is_dashed_text = arg.to_str().is_some_and(|word| word.len() > 1 && word.starts_with('-') && !is_flag(word));
        let takes_it = |last: &&mut OsString| {
            last.to_str().is_some_and(|last| last.starts_with("--") && !last.contains('=') && last != "--json")
        };
        match joined.last_mut().filter(|_| is_dashed_text).filter(takes_it) {
            Some(option) => option.extend([OsStr::new("="), arg]),
            None => joined.push(arg.clone()),
        }
    }
    [&joined, for_a_command].concat()
}

/// Takes a path that need not be UTF-8. Its other bytes are replaced, as they are in the paths that hooks report.
pub fn lossy() -> impl TypedValueParser<Value = String> {
    OsStringValueParser::new().map(|path| path.to_string_lossy().into_owned())
}

/// Parses the number of a task or a message: `7`, or `#7` as lists show it.
pub fn number(text: &str) -> Result<i64, String> {
    text.trim().trim_start_matches('#').parse().map_err(|_| "not a number".into())
}

/// Parses a duration and rounds it up to whole seconds.
pub fn seconds(text: &str) -> Result<i64, String> {
    duration(text).map(|duration| duration.as_secs_f64().ceil() as i64)
}

/// Parses a duration in which a bare number means days.
pub fn days(text: &str) -> Result<Duration, String> {
    let with_unit = if text.contains(char::is_alphabetic) { text.into() } else { format!("{text}d") };
    duration(&with_unit).map_err(|_| "not a number of days or a duration such as 12h, from 0 to ten years".into())
}

/// Parses a count that must be above 0, such as that of `--limit`.
pub fn limit(text: &str) -> Result<usize, String> {
    text.parse().ok().filter(|limit| *limit > 0).ok_or_else(|| "not a number above 0".into())
}

/// Reads all of stdin. Fails as soon as the input exceeds `limit`, without reading the rest.
pub fn read_stdin(what: &str, limit: limits::Limit) -> Result<Vec<u8>> {
    read_within(std::io::stdin(), "stdin", what, limit)
}

/// Like [`read_stdin`], but reads the file at `path` unless that is `-`.
pub fn read_file(path: &Path, what: &str, limit: limits::Limit) -> Result<Vec<u8>> {
    if path == Path::new("-") {
        return read_stdin(what, limit);
    }
    let file =
        std::fs::File::open(path).map_err(|error| Code::BadArgs.because(format!("{}: {error}", path.display())))?;
    read_within(file, &path.display().to_string(), what, limit)
}

fn read_within(source: impl Read, name: &str, what: &str, limit: limits::Limit) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = source.take(limit.bytes as u64 + 1).read_to_end(&mut bytes);
    limit.check(what, read.map_err(|error| Failure::io(name, error))?)?;
    Ok(bytes)
}

/// Text given on the command line, or on stdin for `-`.
#[derive(Clone)]
pub struct Body(String);

impl FromStr for Body {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.into()))
    }
}

impl Body {
    /// Takes the text from either `--body` or the positional words. Fails unless exactly one of them is given.
    pub fn one_of(flag: Option<Self>, words: Vec<String>) -> Result<Self> {
        match (flag, words.is_empty()) {
            (Some(body), true) => Ok(body),
            (None, false) => Ok(Self(words.join(" "))),
            _ => Err(Code::BadArgs.because("give the text once, as an argument or with --body")),
        }
    }

    /// Returns the text, which is read from stdin if the argument was `-`.
    pub fn read(self) -> Result<String> {
        if self.0 != "-" {
            return Ok(self.0);
        }
        let text = String::from_utf8(read_stdin("text on stdin", limits::BODY)?)
            .map_err(|error| Code::BadArgs.because(format!("stdin is not UTF-8 text: {error}")))?;
        Ok(text.trim_start_matches('\u{feff}').into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        for (text, expected) in
            [("90", 90), ("90s", 90), ("15m", 900), ("2h", 7200), ("7d", 604_800), ("1.5m", 90), ("1ms", 1)]
        {
            assert_eq!(seconds(text), Ok(expected), "{text}");
        }
        for bad in ["", "-1", "m", "5w", "1e3", "inf", "NaN", "99999d", "5 m"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }
}
