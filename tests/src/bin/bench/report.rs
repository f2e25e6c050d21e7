//! Prints figures beside their targets.

use std::time::Instant;

/// The bound that a figure should meet.
#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtMost(f64),
    AtLeast(f64),
}

#[derive(Default)]
pub struct Report {
    pub has_missed: bool,
}

pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share) as usize).min(values.len() - 1)]
}

pub fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

pub fn ms_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

impl Report {
    /// Prints a figure, and records whether it missed its target.
    pub fn figure(&mut self, name: &str, value: f64, unit: &str, target: Target) {
        let verdict = match target {
            Target::None => None,
            Target::AtMost(most) => Some((format!("at most {most}"), value <= most)),
            Target::AtLeast(least) => Some((format!("at least {least}"), value >= least)),
        };
        self.has_missed |= verdict.as_ref().is_some_and(|(_, is_met)| !is_met);
        let verdict = verdict.map(|(target, is_met)| format!("{target}: {}", if is_met { "met" } else { "MISSED" }));
        println!("{name:<56} {value:>9.2} {unit:<44} {}", verdict.unwrap_or_default());
    }

    /// Prints the median and the range of each round's figure divided by the same round's baseline.
    pub fn ratio(&mut self, name: &str, unit: &str, rounds: &[f64], baseline: &[f64], target: Target) {
        let ratios: Vec<_> = rounds.iter().zip(baseline).map(|(own, base)| own / base).collect();
        let unit = format!("{unit} ({:.2} to {:.2})", quantile(&ratios, 0.0), quantile(&ratios, 1.0));
        self.figure(name, median(&ratios), &unit, target);
    }
}
