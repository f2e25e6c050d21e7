//! Parses durations as people write them, on the command line and in settings.

use std::time::Duration;

use crate::limits;

/// Parses a duration such as `90s`, `15m` or `7d`. A bare number is seconds.
pub fn parse(text: &str) -> Result<Duration, String> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit_seconds = match unit {
        "ms" => Some(0.001),
        "" | "s" => Some(1.0),
        "m" => Some(60.0),
        "h" => Some(3600.0),
        "d" => Some(86_400.0),
        _ => None,
    };
    let seconds = digits.parse::<f64>().ok().zip(unit_seconds).map(|(count, unit)| count * unit);
    seconds
        .filter(|seconds| (0.0..=limits::DURATION_SEC as f64).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or_else(|| "not a duration such as 90, 90s, 15m, 2h or 7d, of at most ten years".into())
}
