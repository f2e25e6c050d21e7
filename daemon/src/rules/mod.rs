//! Pure decisions. Nothing here does I/O, reads a clock or awaits.

pub mod access;
pub mod advice;
mod anchors;
pub mod clock;
pub mod context;
pub mod gc;
pub mod guard;
pub mod identity;
pub mod import;
pub mod input;
pub mod locks;
pub mod nodes;
pub mod origin;
pub mod pairing;
pub mod pairing_code;
mod pattern;
pub mod peers;
pub mod queue;
pub mod resource;
pub mod restore;
pub mod route;
pub mod secret;
pub mod settle;
pub mod site;
pub mod tasks;
pub mod team;
pub mod terminals;
pub mod wake;

/// Property tests try the same cases on every run, unless `PROPTEST_RNG_SEED` picks others.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    match config.rng_seed {
        RngSeed::Random => Config { rng_seed: RngSeed::Fixed(1), ..config },
        RngSeed::Fixed(_) => config,
    }
}
