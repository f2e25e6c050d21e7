//! The fault run, and its checker.

use hcc_checker::{Breach, Entry, Entry::*, History, check};
use hcc_tests::faults;

#[test]
fn the_promises_hold_under_faults_in_a_pair() {
    run_and_check("pair", faults::pair::run);
}

#[test]
fn the_promises_hold_under_faults_in_a_cluster() {
    run_and_check("cluster", faults::cluster::run);
}

/// `FAULTS` and `FAULT_SEED` make the run longer, or another.
fn run_and_check(name: &str, run: fn(u64, usize) -> History) {
    let (seed, count) = (hcc_tests::setting("FAULT_SEED", 1), hcc_tests::setting("FAULTS", 20));
    println!("FAULT_SEED={seed} FAULTS={count}");
    let history = run(seed, count);
    let path = crate::in_tests(&format!("../target/history-{name}-{seed}.txt"));
    std::fs::write(&path, String::from_iter(history.entries.iter().enumerate().map(|entry| format!("{entry:?}\n"))))
        .unwrap();
    let count = |wanted: fn(&Entry) -> bool| history.entries.iter().filter(|entry| wanted(entry)).count();
    let counts = [
        ("firm locks", count(|entry| matches!(entry, Granted { fence: Some(_), .. }))),
        ("firm claims", count(|entry| matches!(entry, Granted { fence: None, .. }))),
        ("firm grants on the second node", count(|entry| matches!(entry, Granted { node: 1, .. }))),
        ("writes", count(|entry| matches!(entry, Written { .. }))),
        ("deletes", count(|entry| matches!(entry, Deleted { .. }))),
    ];
    println!("{counts:?}");
    assert_eq!(check(&history), [], "see {}", path.display());
    assert!(counts[0].1 > 0 && counts[3].1 > 0, "the agents did nothing");
}

fn granted(agent: &str, fence: i64, asked: usize) -> Entry {
    Granted { node: 0, agent: agent.into(), subject: "src".into(), fence: Some(fence), asked }
}

fn breaches<const N: usize>(entries: &[Entry], rows: [&str; N]) -> Vec<Breach> {
    let rows = rows.map(|rows| rows.split_whitespace().map(String::from).collect()).into();
    check(&History { entries: entries.into(), rows, ..History::default() }).into_iter().map(|(kind, _)| kind).collect()
}

#[test]
fn the_checker_finds_each_planted_fault_in_grants() {
    let of = |entries: &[Entry]| breaches(entries, [""; 2]);
    let (first, lets_go) = (|| granted("a", 5, 0), || LetsGo { agent: "a".into() });
    let (lost, restored) = (|| Dispossessed { agent: "a".into() }, |node| Restored { node, backup: 0 });
    assert_eq!(of(&[first(), lets_go(), granted("b", 6, 2)]), []);
    assert_eq!(of(&[first(), granted("b", 6, 1)]), [Breach::TwoHolders]);
    assert_eq!(of(&[first(), lets_go(), granted("b", 4, 2)]), [Breach::FenceFell]);
    assert_eq!(of(&[first(), lets_go(), granted("b", 5, 0)]), [Breach::FenceFell]);
    assert_eq!(of(&[first(), lets_go(), lost()]), [Breach::Dispossessed]);
    // A grant ends only if it had not synced, and each node that had it went back to an earlier backup.
    assert_eq!(of(&[first(), restored(0), granted("b", 6, 2), lost()]), []);
    assert_eq!(of(&[first(), granted("b", 6, 1), restored(0)]), [Breach::TwoHolders]);
    assert_eq!(of(&[first(), restored(1), granted("b", 6, 2)]), [Breach::TwoHolders]);
    assert_eq!(of(&[first(), Synced { asked: 1 }, restored(0), granted("b", 6, 3)]), [Breach::TwoHolders]);
    assert_eq!(of(&[first(), Synced { asked: 1 }, restored(0), lost()]), [Breach::Dispossessed]);
    assert_eq!(of(&[restored(0), granted("a", 5, 1), granted("b", 6, 2)]), [Breach::TwoHolders]);
    let on_joiner = || Granted { node: 1, agent: "a".into(), subject: "src".into(), fence: Some(5), asked: 0 };
    for node in [0, 1] {
        assert_eq!(of(&[on_joiner(), restored(node), granted("b", 6, 2)]), [Breach::TwoHolders]);
    }
    assert_eq!(of(&[on_joiner(), restored(0), restored(1), granted("b", 6, 3)]), []);
    assert_eq!(of(&[first(), lets_go(), restored(0), granted("b", 4, 3)]), [Breach::FenceFell]);
}

#[test]
fn the_checker_finds_each_planted_fault_in_rows() {
    let (written, asked) = (|| Written { node: 0, row: "r".into() }, || DeleteAsked { row: "r".into() });
    let (deleted, seen) = (|| Deleted { node: 0, row: "r".into() }, |asked| Seen { node: 0, row: "r".into(), asked });
    let restored = |backup| Restored { node: 0, backup };
    assert_eq!(breaches(&[written()], ["r"; 2]), []);
    assert_eq!(breaches(&[written()], [""; 2]), [Breach::WriteLost]);
    assert_eq!(breaches(&[written(), restored(0)], [""; 2]), []);
    assert_eq!(breaches(&[written(), restored(1)], [""; 2]), [Breach::WriteLost]);
    assert_eq!(breaches(&[written(), Synced { asked: 1 }, restored(0)], [""; 2]), [Breach::WriteLost]);
    let both_restored = |second| [written(), Synced { asked: 1 }, restored(0), second, Restored { node: 1, backup: 0 }];
    assert_eq!(breaches(&both_restored(Synced { asked: 1 }), [""; 2]), []);
    assert_eq!(breaches(&both_restored(Synced { asked: 3 }), [""; 2]), [Breach::WriteLost]);
    assert_eq!(breaches(&[written(), asked(), deleted()], [""; 2]), []);
    assert_eq!(breaches(&[written(), asked(), deleted()], ["r"; 2]), [Breach::DeleteUndone]);
    assert_eq!(breaches(&[written(), asked(), deleted(), seen(3)], [""; 2]), [Breach::DeleteUndone]);
    let restored_after_sync = [deleted(), Synced { asked: 1 }, restored(0)];
    assert_eq!(breaches(&[&restored_after_sync[..], &[seen(3)]].concat(), [""; 2]), []);
    assert_eq!(
        breaches(&[&restored_after_sync[..], &[Synced { asked: 3 }, seen(4)]].concat(), [""; 2]),
        [Breach::DeleteUndone]
    );
    assert_eq!(breaches(&[written()], ["r r"; 2]), [Breach::WriteDoubled; 2]);
    assert_eq!(breaches(&[written()], ["r", "r", ""]), [Breach::WriteLost, Breach::Diverged]);
    assert_eq!(breaches(&[], ["r", ""]), [Breach::Diverged]);
    let differing = History { digests: vec!["1".into(), "1".into(), "2".into()], ..History::default() };
    assert_eq!(check(&differing)[0].0, Breach::Diverged);
}
