//! Pure decisions. Nothing here does I/O, reads a clock or awaits.

pub mod agents;
pub mod clock;
pub mod edits;
pub mod gc;
pub mod input;
pub mod locks;
pub mod nodes;
pub mod origin;
pub mod pairing;
pub mod pairing_code;
pub mod peers;
pub mod restore;
pub mod secret;
pub mod tasks;
pub mod terminals;
pub mod tokens;

/// Property tests try the same cases on every run, unless `PROPTEST_RNG_SEED` picks others.
#[cfg(test)]
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    match config.rng_seed {
        RngSeed::Random => Config { rng_seed: RngSeed::Fixed(1), ..config },
        RngSeed::Fixed(_) => config,
    }
}
