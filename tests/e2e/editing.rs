//! Five agents and a person change the same files at once. `CALLS` sets the run's length, and `SEED` its seed.

use hcc_checker::changes::check;
use hcc_tests::editing::{FILES, Run};

use hcc_tests::setting;

use crate::{NOTHING, assert_has};

#[test]
fn every_content_that_stood_through_a_hook_is_kept_and_no_named_author_is_wrong() {
    let (run, calls) = (Run::default(), setting("CALLS", 300) as usize);
    let faults = run.run(setting("SEED", 1), calls);
    let (truth, record) = run.finish();
    let findings = check(&truth, &record);
    println!("{calls} calls, {faults} faults, {} writes, {} changes: {findings:?}", truth.writes.len(), record.len());
    assert_eq!(findings.faults, NOTHING);
    assert!(findings.stood > calls / 10 && findings.named > calls / 30, "the run tested too little: {findings:?}");

    for change in record.iter().filter(|change| change.after.is_some()).step_by(record.len() / 10) {
        run.world.ok(&format!("change restore {}", change.id));
        assert_eq!(std::fs::read(run.world.repo.join(&change.file)).ok(), change.after);
    }
}

#[test]
fn the_checker_finds_a_planted_loss_and_a_planted_author() {
    let run = Run::default();
    run.run(1, 50);
    FILES.iter().take(2).for_each(|file| drop(run.world.ok(&format!("change forget {file}"))));
    let (truth, mut record) = run.finish();
    assert_has(check(&truth, &record).faults.concat(), "cannot be restored");
    record.iter_mut().for_each(|change| change.named_author = Some("nobody".into()));
    assert_has(check(&truth, &record).faults.concat(), "names nobody, who did not make it");
}
