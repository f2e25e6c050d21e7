//! The walk that opens the guide, run as a reader would paste it.

use hcc_tests::{Process, World};

use crate::{assert_has, in_tests};

#[test]
fn the_walk_runs_and_prints_what_it_says() {
    let (world, guide) = (World::fresh(), std::fs::read_to_string(in_tests("../docs/guide.md")).unwrap());
    let blocks = |language: &str| {
        let blocks = guide.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language));
        String::from_iter(blocks)
    };
    // The walk has a daemon of its own, which must also stop if a step fails.
    let script = format!("trap 'hccctl down >/dev/null' EXIT\n{}", blocks("sh\n"));
    let mut bash = world.command("bash");
    bash.env("TMPDIR", &world.top).args(["-euo", "pipefail", "-c", &script]);
    let printed = Process::piped(&mut bash).finish().text();

    let unwrapped = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    for shown in [
        r#""app.conf" was not changed: alice holds a lock on "app.conf", reason: "changing the port""#,
        "To bring the earlier content back, run `hccctl change undo 2`.",
        "app.conf was modified (recorded as change #3) host = localhost port = 8080",
        "modified app.conf released app.conf",
        "Tasks created: 2. Ready now: 1. task #1 (claimed, owned by bob): Listen on all addresses",
        "no task is ready",
        "result of #1: > The host is now 0.0.0.0",
    ] {
        assert_has(unwrapped(&printed), shown);
        assert_has(unwrapped(&blocks("text\n")), shown);
    }
}
