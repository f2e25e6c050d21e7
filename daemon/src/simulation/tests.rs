//! Checks random histories, and that the simulation repeats itself and can find a fault.

use std::{collections::BTreeMap, ops::Range};

use hcc_checker::{Breach, Entry, History, check};

use crate::{
    engine::transaction::FORGETS_LINK_LOSS,
    simulation::{cluster, run},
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

fn check_every_history(run: fn(u64) -> History) {
    let (mut grants, mut faults) = (BTreeMap::new(), 0);
    for seed in seeds() {
        let history = std::panic::catch_unwind(|| run(seed)).unwrap_or_else(|_| panic!("seed {seed} panicked"));
        assert_eq!(check(&history), [], "seed {seed}:\n{}", listing(&history));
        for entry in history.entries {
            match entry {
                Entry::Granted { node, .. } => *grants.entry(node).or_insert(0) += 1,
                Entry::Fault(fault) if fault != "mended" => faults += 1,
                _ => {}
            }
        }
    }
    println!("firm grants by node: {grants:?}; faults: {faults}");
    assert!(grants.len() > 1, "the agents did nothing");
}

#[test]
fn the_guarantees_hold_in_every_history_of_a_pair() {
    check_every_history(run);
}

#[test]
fn the_guarantees_hold_in_every_history_of_a_cluster() {
    check_every_history(cluster::run);
}

#[test]
fn a_seed_repeats_its_history_exactly() {
    for run in [run, cluster::run] {
        let seeds = Vec::from_iter(seeds().take(15));
        let histories = Vec::from_iter(seeds.iter().map(|seed| run(*seed)));
        // Another thread has other disks, and the other order shows if one history leaves anything to the next.
        let again = std::thread::spawn(move || Vec::from_iter(seeds.into_iter().rev().map(run))).join().unwrap();
        assert!(histories.iter().eq(again.iter().rev()));
        assert_ne!(run(0), run(1));
    }
}

#[test]
fn a_database_that_drops_heartbeats_is_found() {
    cluster::DROPS_HEARTBEATS.set(true);
    let seed =
        (0..300).find(|seed| !check(&cluster::run(*seed)).is_empty()).expect("no history shows the planted fault");
    cluster::DROPS_HEARTBEATS.set(false);
    assert_eq!(check(&cluster::run(seed)), []);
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
