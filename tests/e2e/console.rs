//! The web console. What needs a browser is in `tests/console/cases/`, and gets its home here.

use std::fs;

use hcc_tests::{Node, Pair, Process, Size, World, cluster::Cluster, eventually};

use crate::{assert_has, in_tests};

#[track_caller]
fn in_chromium(world: &World, file: &str, case: &str) {
    let mut node = world.command(crate::tool("node"));
    let ended =
        Process::piped(node.arg(in_tests("console/run.js")).args([file, case]).env("TMPDIR", &world.top)).finish();
    assert!(ended.code == Some(0), "{}", ended.stderr);
}

/// Makes a test of each case of one file. A case runs in a ready world, unless it names another.
macro_rules! cases {
    ($file:ident { $($case:ident $(: $world:expr)?,)* }) => {
        mod $file {
            use super::*;
            $(
                #[test]
                fn $case() {
                    in_chromium(&cases!(@or_ready $($world)?), stringify!($file), stringify!($case));
                }
            )*
        }
    };
    (@or_ready) => { World::ready() };
    (@or_ready $world:expr) => { $world };
}

cases!(accessibility {
    every_view_is_accessible_in_the_light_theme,
    every_view_is_accessible_in_the_dark_theme_on_a_phone,
});

cases!(actions {
    going_back_closes_a_dialog_and_no_draft_reaches_another_project,
    clean_up_spares_what_was_written_after_its_preview,
    clean_up_is_refused_if_more_would_go_than_was_shown: Pair::fresh().home,
    clean_up_leaves_another_projects_conflicts: with_conflict().home,
    a_takeover_is_refused_if_the_holder_has_changed,
    a_takeover_through_the_home_is_held_to_the_holder_that_was_shown: with_locks_at_the_home().joiner,
    an_action_whose_answer_is_lost_is_done_once,
    taking_an_edit_claim_tells_its_holder_and_the_timeline,
    a_release_frees_the_lock_that_was_shown_or_says_that_it_did_not,
    a_mistyped_assignee_gets_a_warning,
    a_task_that_has_changed_is_neither_approved_nor_overwritten,
    undo_restore_and_commit_are_held_to_their_previews,
    a_commit_that_a_hook_refuses_shows_the_hooks_words,
    a_stopped_daemon_and_a_failed_list_each_raise_a_banner,
    a_draft_outlasts_escape_and_a_restart,
    the_task_of_a_dead_or_blocked_agent_is_reassigned,
    a_retry_repeats_the_request_that_was_sent_and_not_a_newer_preview,
    typing_during_a_request_keeps_its_id_and_an_old_request_is_not_retried,
    an_old_draft_overwrites_no_later_edit_and_abandoning_keeps_the_summary,
    the_work_of_one_worktree_is_shown_and_undone_alone,
    a_double_click_marks_one_question_read,
    a_rename_is_undone_whole_and_a_file_without_a_copy_is_refused_in_the_preview,
    a_commit_is_held_to_its_branch_and_a_slow_one_is_followed_by_a_reopened_dialog,
});

cases!(projects {
    a_project_is_shown_although_its_first_root_is_missing,
    the_picker_names_the_project_that_is_shown,
    the_first_visit_leads_to_a_project_and_a_tilde_means_the_home_folder: World::fresh(),
    a_moved_or_deleted_project_leaves_the_picker,
});

cases!(reading {
    every_wait_and_question_needs_you_however_many_there_are: with_a_long_wait().0,
    a_handoff_and_a_long_thread_are_read_whole,
    a_sync_conflict_is_readable_and_names_its_project_and_task: with_conflict().home,
    a_task_shows_everything_and_the_board_has_every_status,
    a_large_project_loads_a_bounded_amount_and_next_goes_to_the_top: large(),
    markup_is_text,
    a_diff_shows_changed_line_ends_odd_names_and_all_of_a_long_file,
    a_record_that_is_off_is_said_to_be,
});

cases!(sessions {
    strangers_are_refused,
    only_an_admin_names_a_directory,
    a_read_token_sees_no_terminal_and_no_content_and_ends_when_revoked,
    signing_out_in_one_tab_closes_the_shell_of_another,
    a_read_tokens_link_closes_an_admins_shell,
    running_web_again_says_why_everybody_is_signed_out,
    it_works_over_tls,
});

cases!(terminals {
    a_terminal_works_and_outlasts_a_restart,
    an_agent_that_fails_shows_its_last_screen_and_can_be_removed,
    the_heading_of_an_unnamed_agent_follows_its_peer,
    a_taken_name_and_the_name_human_are_refused_in_the_pages_words,
    keys_that_have_waited_long_are_sent_only_on_request,
    no_key_is_lost_while_connecting_scrolled_back_or_after_control_z,
    a_flood_holds_up_nothing,
    on_a_phone_the_banner_shows_over_a_terminal_and_no_word_of_a_table_breaks,
});

cases!(views {
    needs_of_all_projects_are_counted_announced_and_dealt_with,
    changes_are_filtered_read_undone_restored_and_committed,
    conflicts_between_worktrees_show_with_their_lines_and_go,
    an_agents_page_has_its_work_mail_and_terminal,
    terminals_stand_side_by_side_and_have_an_address,
    a_task_is_created_edited_assigned_rejected_approved_and_reopened,
    a_plan_is_drawn_in_order_with_its_progress,
    search_and_filters_lead_to_addresses_that_can_be_shared,
    the_node_view_shows_a_clusters_hosts: Cluster::<3>::fresh().hosts[0],
});

fn with_conflict() -> Pair {
    let pair = Pair::fresh();
    pair.home.ok("task create --peer near Port");
    pair.settle();
    pair.cut();
    pair.home.ok(&format!("task edit --peer near 1 --body '{}the end of the lost text'", "words ".repeat(300)));
    pair.joiner.ok("task edit --peer far 1 --body later");
    pair.mend();
    pair
}

fn with_locks_at_the_home() -> Pair {
    let pair = Pair::fresh();
    pair.home.ok("lock acquire --peer far docs src");
    pair.settle();
    pair
}

/// Returns a node on which a peer has waited for over a minute for the 111th of 120 locks, and that wait.
fn with_a_long_wait() -> (Node, Process) {
    let mut node = Node::with_clone();
    node.set_clock("+0");
    node.restart();
    node.ok(&format!("lock acquire --peer holder{}", String::from_iter((0..120).map(|file| format!(" f{file}")))));
    let wait = node.start("lock acquire --peer waiter f110 --wait 1h");
    eventually("the waiter is queued", || node.events("lock.waiting").len() == 1);
    node.set_clock("+70");
    (node, wait)
}

fn large() -> World {
    let (world, size) = (World::ready(), Size { messages: 100_000, tasks: 10_000, locks: 500, peers: 50 });
    world.ok("down");
    world.fill_history(&size);
    world.ok("status");
    world.fill_locks(&size);
    world
}

#[test]
fn every_case_has_a_test_here() {
    for file in fs::read_dir(in_tests("console/cases")).unwrap() {
        for line in fs::read_to_string(file.unwrap().path()).unwrap().lines() {
            if let Some(case) = line.strip_prefix("export async function ") {
                assert!(include_str!("console.rs").contains(case.trim_end_matches("() {")), "{case}");
            }
        }
    }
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
