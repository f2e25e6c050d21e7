//! End-to-end tests of the real binaries. They are one test binary, since each costs a link.

/// Makes a module with one test for each provider, which calls `$check` with the provider's name.
macro_rules! for_each {
    ($test:ident, $check:ident: $($provider:ident)*) => {
        mod $test {
            $(#[test]
            fn $provider() {
                super::$check(stringify!($provider));
            })*
        }
    };
}

mod attention;
mod backups;
mod change_store;
mod changes;
mod cli;
mod clock;
mod cluster;
mod cluster_failures;
mod cluster_joining;
mod commit;
mod commit_guard;
mod conflicts;
mod console;
mod crashes;
mod daemon;
mod doctor;
mod editing;
mod endurance;
mod every_cli;
mod evidence;
mod faults;
mod filters;
mod gc;
mod git_guard;
mod guard;
mod guard_truth;
mod guard_under_load;
mod guide;
mod homes;
mod hook_failures;
mod hook_mail;
mod identity;
mod import;
mod limits;
mod locks;
mod mail;
mod mcp;
mod merging;
mod metrics;
mod needs;
mod notify;
mod obstacles;
mod pair_decisions;
mod pair_link;
mod pair_rows;
mod plan_files;
mod plans;
mod power_loss;
mod projects;
mod quiet_guard;
mod races;
mod real_agents;
mod real_plans;
mod reference;
mod remote;
mod remote_sessions;
mod restores;
mod scenario;
mod service;
mod settings;
mod shell_guard;
mod shims;
mod short_forms;
mod tasks;
mod terminals;
mod tokens;
mod top;
mod upgrade;
mod waits;
mod waking;
mod work_loss;
mod worktrees;

use std::path::PathBuf;

fn in_tests(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A program that `run.sh` has found or installed.
fn tool(name: &str) -> PathBuf {
    in_tests("../target/tools/bin").join(name)
}

const NOTHING: [&str; 0] = [];

#[track_caller]
fn assert_has(text: impl std::fmt::Display, part: &str) {
    assert!(text.to_string().contains(part), "{part:?} is not in: {text}");
}

/// Returns the `change undo` command that a notice names, without `hccctl`.
#[track_caller]
fn undo_in(notice: &str) -> String {
    let start = notice.find("change undo ").unwrap_or_else(|| panic!("no undo is named in: {notice}"));
    notice[start..].split('`').next().unwrap().into()
}

#[test]
fn every_file_here_is_a_module() {
    for entry in std::fs::read_dir(in_tests("e2e")).unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().display().to_string();
        assert!(name == "main" || include_str!("main.rs").contains(&format!("mod {name};")), "{name} never runs");
    }
}
