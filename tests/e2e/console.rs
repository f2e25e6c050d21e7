//! The web console. What needs a browser is in `tests/console/cases.js`.

use hcc_tests::{Pair, Process, Size, World};

use crate::{assert_has, in_tests};

#[track_caller]
fn in_chromium(world: &World, case: &str) {
    let mut node = world.command(crate::tool("node"));
    Process::piped(node.arg(in_tests("console/cases.js")).arg(case).env("TMPDIR", &world.top)).finish().text();
}

macro_rules! cases {
    ($($case:ident),*) => {$(
        #[test]
        fn $case() {
            in_chromium(&World::ready(), stringify!($case));
        }
    )*};
}

cases!(
    changes_appear_and_actions_arrive,
    a_terminal_works_and_outlasts_a_restart,
    a_project_is_shown_although_its_first_root_is_missing,
    the_picker_names_the_project_that_is_shown,
    only_an_admin_names_a_directory,
    markup_is_text,
    strangers_are_refused,
    a_read_token_sees_no_terminal_and_ends_when_revoked,
    a_flood_holds_up_nothing,
    it_works_over_tls
);

#[test]
fn the_first_visit_leads_to_a_project() {
    in_chromium(&World::fresh(), "the_first_visit_leads_to_a_project");
}

#[test]
fn the_partner_and_its_conflicts_show() {
    let pair = Pair::fresh();
    pair.cut();
    pair.home.ok("note set --peer near k lost-value");
    pair.joiner.ok("note set --peer far k later");
    pair.mend();
    in_chromium(&pair.home, "the_partner_and_its_conflicts_show");
}

#[test]
fn a_large_project_loads_a_bounded_amount() {
    let (world, size) = (World::ready(), Size { messages: 100_000, tasks: 10_000, locks: 500, peers: 50 });
    world.ok("down");
    world.fill_history(&size);
    world.ok("status");
    world.fill_locks(&size);
    in_chromium(&world, "a_large_project_loads_a_bounded_amount");
}

#[test]
fn an_unsafe_address_or_a_short_token_is_refused_with_the_reason() {
    let world = World::ready();
    assert_has(&world.run("web --host 0.0.0.0").error(2, "BAD_ARGS")["message"], "in the clear; add --tls");
    world.run("web --host 0.0.0.0 --trust-proxy").error(2, "BAD_ARGS");
    assert_has(&world.run("web --port 0 --token short").error(2, "BAD_ARGS")["message"], "16 characters");
    let link = |line| world.ok(line)["url"].as_str().unwrap().split(['#', '&']).nth(1).unwrap().to_owned();
    assert_ne!(link("web --port 0"), link("web --port 0"));
    assert_eq!(link("web --port 0 --token 'a long one & its own'"), "token=a+long+one+%26+its+own");
}
