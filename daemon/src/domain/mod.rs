//! Holds hcc's rules. Nothing here does I/O, reads a clock, awaits or knows the API's messages.

pub mod agents;
pub mod authority;
pub mod changes;
pub mod clock;
pub mod cluster;
pub mod edits;
pub mod events;
pub mod gc;
pub mod hosts;
pub mod ids;
pub mod input;
pub mod locks;
pub mod mail;
pub mod merges;
pub mod needs;
pub mod nodes;
pub mod numbers;
pub mod origin;
pub mod pairing;
pub mod pairing_code;
pub mod peers;
pub mod restore;
pub mod secret;
pub mod silence;
pub mod tasks;
pub mod terminals;
pub mod time;
pub mod tokens;

/// Returns settings with which a property test tries the same cases on every run, unless `PROPTEST_RNG_SEED` picks
/// others.
#[cfg(test)]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    match config.rng_seed {
        RngSeed::Random => Config { rng_seed: RngSeed::Fixed(1), ..config },
        RngSeed::Fixed(_) => config,
    }
}
