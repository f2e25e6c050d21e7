//! Checks random histories, and that the simulation repeats itself and can find a fault.

use std::ops::Range;

use hcc_checker::{Breach, Entry, History, check};

use crate::{
    engine::transaction::FORGETS_LINK_LOSS,
    simulation::{
        run,
        world::{HOME, JOINER},
    },
};

/// `SEEDS=FIRST..END` chooses other histories.
fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return 0..100 };
    let (first, end) = text.split_once("..").expect("SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

fn listing(history: &History) -> String {
    history.entries.iter().enumerate().map(|(moment, entry)| format!("{moment} {entry:?}\n")).collect()
}

#[test]
fn the_guarantees_hold_in_every_history() {
    let (mut grants, mut faults) = ([0; 2], 0);
    for seed in seeds() {
        let history = std::panic::catch_unwind(|| run(seed)).unwrap_or_else(|_| panic!("seed {seed} panicked"));
        assert_eq!(check(&history), [], "seed {seed}:\n{}", listing(&history));
        for entry in history.entries {
            match entry {
                Entry::Granted { node, .. } => grants[node] += 1,
                Entry::Fault(_) => faults += 1,
                _ => {}
            }
        }
    }
    println!("firm grants on the home and the joiner: {grants:?}; faults: {faults}");
    assert!(grants[HOME] > 0 && grants[JOINER] > 0, "the agents did nothing");
}

#[test]
fn a_seed_repeats_its_history_exactly() {
    let seeds = Vec::from_iter(seeds().take(15));
    let histories = Vec::from_iter(seeds.iter().map(|seed| run(*seed)));
    // Another thread has other disks, and the other order shows if one history leaves anything to the next.
    let again = std::thread::spawn(move || Vec::from_iter(seeds.into_iter().rev().map(run))).join().unwrap();
    assert!(histories.iter().eq(again.iter().rev()));
    assert_ne!(run(0), run(1));
}

#[test]
fn a_link_loss_that_a_failed_write_forgets_is_found() {
    FORGETS_LINK_LOSS.set(true);
    let has_two_holders = |seed: &u64| check(&run(*seed)).iter().any(|(breach, _)| *breach == Breach::TwoHolders);
    // About one history in 300 shows it. The search starts at one that is known to, which saves time while it does.
    let seed = (302..3000).find(has_two_holders).expect("no history shows the planted fault");
    FORGETS_LINK_LOSS.set(false);
    println!("seed {seed} finds it");
    assert_eq!(check(&run(seed)), []);
}
