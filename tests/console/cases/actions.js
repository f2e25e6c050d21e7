// An action does what was shown, does it once, and the page reports what the daemon has answered.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import {
  attempt,
  banner,
  button,
  dialog,
  fill,
  follow,
  go,
  goTo,
  loseNextAnswer,
  loses,
  notice,
  openTab,
  panel,
  press,
  row,
  sees,
  submit,
  visit,
} from "../browser.js";
import { agent, deadPeer, eventually, git, hcc, holders, inbox, loadPlan, open, read, start, write } from "../world.js";

function secondProject() {
  mkdirSync("../other");
  return hcc("init --root ../other").id;
}

async function previewCleanUp(page) {
  await go(page, "Node");
  await press(page, "Clean up");
  await page.getByLabel("Also finished").check();
  await attempt(page, { "Older than": "0" }, "Preview");
  await sees(dialog(page), "Nothing is deleted yet");
}

const goes = async (page, category) =>
  Number(await dialog(page).getByRole("row", { name: category }).getByRole("cell").nth(1).textContent());

export async function going_back_closes_a_dialog_and_no_draft_reaches_another_project() {
  const other = secondProject();
  hcc("ask human --from ada here?");
  hcc("ask human --root ../other --from bo there?");
  const page = await visit(open());
  await go(page, "Node");
  await page.getByLabel("Project").and(page.getByRole("combobox")).selectOption(other);
  await sees(panel(page, "Project"), "/other");
  await previewCleanUp(page);
  await page.goBack();
  await sees(panel(page, "Project"), "/repo");
  assert.equal(await dialog(page).count(), 0);

  await goTo(page, "view=message&id=1");
  await sees(page, "here?");
  await page.goto(page.url().replace(/project=[^&]*/, `project=${other}`));
  await fill(page, "Reply to bo", "for bo");
  await page.goBack();
  assert.equal(await page.getByLabel("Reply to ada").inputValue(), "");
  await page.goForward();
  await page.getByLabel("Reply to bo").waitFor();
  await press(page, "Reply");
  await sees(notice(page), "sent to bo");
  assert.deepEqual([inbox("ada"), inbox("bo --root ../other")], [[], ["for bo"]]);
}

export async function clean_up_spares_what_was_written_after_its_preview() {
  hcc("handoff create --peer ada --summary old");
  const page = await visit(open());
  await previewCleanUp(page);
  assert.equal(await goes(page, "handoffs"), 1);
  hcc("handoff create --peer ada --summary new");
  await submit(page, {}, "Delete");
  assert.deepEqual(
    hcc("handoff list").map((handoff) => handoff.summary),
    ["new"],
  );
}

export async function clean_up_is_refused_if_more_would_go_than_was_shown() {
  await deadPeer("gone");
  hcc("handoff create --peer ada --summary shared");
  hcc("sync pause");
  const page = await visit(open());
  await previewCleanUp(page);
  assert.deepEqual([await goes(page, "handoffs"), await goes(page, "peers")], [0, 1]);
  hcc("sync resume");
  await eventually("the link is back", () => hcc("sync status").connected);
  await press(dialog(page), "Delete");
  await sees(dialog(page), /Nothing was deleted: \d+ events would go now, not 0/);
  assert.equal(hcc("handoff list").length, 1);
  await eventually("the preview is new", async () => (await goes(page, "handoffs")) === 1);
  await submit(page, {}, "Delete");
  assert.equal(hcc("handoff list").length, 0);
}

export async function clean_up_leaves_another_projects_conflicts() {
  secondProject();
  hcc("handoff create --root ../other --peer ada --summary own");
  const conflicts = hcc("sync conflicts").length;
  assert(conflicts > 0);
  const page = await visit(open("--root ../other"));
  await previewCleanUp(page);
  assert.equal(await goes(page, "conflicts"), 0);
  assert.doesNotMatch(await dialog(page).innerText(), /buffers|requests|tombstones/);
  await submit(page, {}, "Delete");
  assert.deepEqual([hcc("handoff list --root ../other").length, hcc("sync conflicts").length], [0, conflicts]);
  assert.equal(hcc("gc --history --older-than 0 --yes").categories.conflicts.deleted, conflicts);
}

export async function a_takeover_is_refused_if_the_holder_has_changed() {
  hcc("lock acquire --peer ada src");
  const waiter = start("hccctl", "lock acquire --peer bo src --wait 600");
  const granted = once(waiter, "exit");
  const page = await visit(open());
  await sees(panel(page, "Locks"), "waiting");
  await press(panel(page, "Locks"), "Take over");
  hcc("lock release --peer ada src");
  await granted;
  await attempt(page, { Reason: "urgent" }, "Take it from ada");
  await sees(dialog(page), "src is now held by bo");
  assert.deepEqual(holders(), ["src bo"]);
  await submit(page, {}, "Take it from bo");
  assert.deepEqual(holders(), ["src human"]);
}

export async function a_takeover_through_the_home_is_held_to_the_holder_that_was_shown() {
  const home = hcc("sync status").partner;
  const page = await visit(open());
  await press(row(panel(page, "Locks"), "docs"), "Take over");
  await submit(page, { Reason: "urgent" }, `Take it from far@${home}`);
  await press(row(panel(page, "Locks"), "src"), "Take over");
  hcc("lock takeover --peer near src --force --reason first");
  await attempt(page, { Reason: "urgent" }, `Take it from far@${home}`);
  await submit(page, {}, "Take it from near");
  assert.deepEqual(holders(), ["docs human", "src human"]);
}

export async function an_action_whose_answer_is_lost_is_done_once() {
  const page = await visit(open());
  await go(page, "Tasks");
  await press(page, "New task");
  await loseNextAnswer(page, "CreateTask");
  await attempt(page, { Title: "Port the lexer" }, "Create");
  await sees(dialog(page), "may or may not have been done");
  await page.reload();
  await press(page, "New task");
  await submit(page, {}, "Try again");
  await sees(notice(page), "Task #1 was created");
  assert.equal(hcc("task list").length, 1);

  agent("ada").write("src/a.rs", "changed\n");
  await go(page, "Changes");
  await press(page, "Commit");
  await fill(dialog(page), "Commit message", "Change a");
  await loseNextAnswer(page, "Commit");
  await press(dialog(page), "Commit");
  await submit(page, {}, "Try again");
  await sees(notice(page), `Commit ${git("rev-parse --short=12 HEAD")}`);
  assert.equal(git("log --format=%s"), "Change a\nfirst");
}

export async function taking_an_edit_claim_tells_its_holder_and_the_timeline() {
  const ada = agent("ada");
  ada.claim("one.txt", "1\n");
  ada.claim("two.txt", "2\n");
  const page = await visit(open());
  await press(row(panel(page, "Locks"), "one.txt"), "Release");
  await submit(page, { Reason: "unused" }, "Release");
  await press(row(panel(page, "Locks"), "two.txt"), "Take over");
  await submit(page, { Reason: "urgent" }, "Take it from ada");
  assert.deepEqual(holders(), ["two.txt human"]);
  assert.deepEqual(inbox("ada"), [
    "human took your edit claim on one.txt by force: unused",
    "human took your edit claim on two.txt by force: urgent",
  ]);
  await go(page, "Timeline");
  await row(panel(page, "Events"), /human lock released.*one.txt.*ada.*unused/).waitFor();
  await row(panel(page, "Events"), /human lock takeover.*two.txt.*ada.*urgent/).waitFor();
}

export async function a_release_frees_the_lock_that_was_shown_or_says_that_it_did_not() {
  write("x:y", "");
  hcc("lock acquire --peer ada ./x:y");
  hcc("lock acquire --peer bo x:y");
  hcc("lock acquire --peer cy --shared docs");
  hcc("lock acquire --peer human --shared docs");
  const page = await visit(open());
  await press(row(panel(page, "Locks"), /x:y.*ada/), "Release");
  await submit(page, { Reason: "unused" }, "Release");
  await press(row(panel(page, "Locks"), /docs.*cy/), "Release");
  hcc("lock release --peer cy docs");
  await submit(page, { Reason: "unused" }, "Release");
  await sees(notice(page), "Nothing was released: cy no longer holds docs");
  assert.deepEqual(holders(), ["x:y bo", "docs human"]);
}

export async function a_mistyped_assignee_gets_a_warning() {
  hcc("join --peer alice");
  const page = await visit(open());
  await go(page, "Tasks");
  await press(page, "New task");
  await submit(page, { Title: "Port", "Assign to": "alcie" }, "Create");
  await sees(notice(page), "alcie has not joined yet, so task #1 waits for that name");
  await follow(page, "#1 Port");
  await press(page, "Reassign");
  await submit(page, { "Assign to": "alcei" }, "Assign");
  await sees(notice(page), "alcei has not joined yet");
}

export async function a_task_that_has_changed_is_neither_approved_nor_overwritten() {
  hcc("task create --peer ada Port");
  hcc("task claim --peer ada 1");
  hcc("task update --peer ada 1 --status review --summary first");
  const page = await visit(open());
  await goTo(page, "view=task&id=1");
  await press(page, "Approve");
  hcc("task update --peer ada 1 --status review --summary second");
  await press(dialog(page), "Approve");
  await sees(dialog(page), "task #1 has another summary by now");
  await sees(dialog(page), "second");
  assert.equal(hcc("task show 1").status, "review");
  await press(dialog(page), "Cancel");

  await press(page, "Edit");
  hcc("task edit --peer ada 1 --title Theirs --body theirs");
  await attempt(page, { Details: "mine" }, "Save");
  await sees(dialog(page), "Details by now");
  assert.equal(hcc("task show 1").body, "theirs");
  await submit(page, {}, "Save");
  assert.deepEqual([hcc("task show 1").title, hcc("task show 1").body], ["Theirs", "mine"]);
}

export async function undo_restore_and_commit_are_held_to_their_previews() {
  const ada = agent("ada");
  ada.write("src/a.rs", "one\n");
  const page = await visit(open());
  const isRefusedAfter = async (label, verb, fields, change) => {
    await press(page, label);
    await sees(dialog(page), /(change|create) src\/a.rs/);
    change();
    await attempt(page, fields, verb);
    await sees(dialog(page), "the files have changed since the preview");
    await press(dialog(page), "Cancel");
  };
  await go(page, "Changes");
  await isRefusedAfter("Undo", "Undo", {}, () => ada.write("new.txt", "new\n"));
  await isRefusedAfter("Commit", "Commit", { "Commit message": "x" }, () => ada.write("new.txt", "newer\n"));
  await goTo(page, "view=change&id=1");
  await isRefusedAfter("Restore to before", "Restore", {}, () => write("src/a.rs", "one\nmine\n"));
  assert.deepEqual([read("src/a.rs"), read("new.txt"), git("log --format=%s")], ["one\nmine\n", "newer\n", "first"]);
}

export async function a_commit_that_a_hook_refuses_shows_the_hooks_words() {
  writeFileSync(".git/hooks/pre-commit", "#!/bin/sh\necho 'the linter objects; run it with --fix'; exit 1\n", {
    mode: 0o755,
  });
  agent("ada").write("src/a.rs", "one\n");
  const page = await visit(open());
  await go(page, "Changes");
  await press(page, "Commit");
  await attempt(page, { "Commit message": "x" }, "Commit");
  await sees(dialog(page), /Nothing was committed.*the linter objects; run it with --fix/s);
  assert.equal(git("log --format=%s"), "first");
}

export async function a_stopped_daemon_and_a_failed_list_each_raise_a_banner() {
  const { pid } = hcc("up");
  const page = await visit(open());
  await sees(page, "No file is locked");
  await page.route("**/ListLocks", (route) => route.abort());
  await sees(banner(page), "Some of this page could not be read");
  await sees(panel(page, "Locks"), "hccd did not answer");
  await page.unroute("**/ListLocks");
  await loses(banner(page), "could not be read");
  process.kill(pid, "SIGSTOP");
  await sees(banner(page), "hccd does not answer").finally(() => process.kill(pid, "SIGCONT"));
  await loses(banner(page), "hccd");
}

export async function a_draft_outlasts_escape_and_a_restart() {
  const link = new URL(open());
  const page = await visit(link.href);
  await go(page, "Tasks");
  await press(page, "New task");
  await fill(dialog(page), "Title", "Half a thought");
  await page.keyboard.press("Escape");
  await dialog(page).waitFor({ state: "detached" });
  await press(page, "New task");
  await fill(dialog(page), "Details", "and the rest");
  hcc("down");
  await sees(banner(page), "Disconnected");
  const again = await openTab(page.context(), hcc(`web --port ${link.port}`).url);
  await go(again, "Tasks");
  await press(again, "New task");
  await submit(again, {}, "Create");
  assert.deepEqual([hcc("task show 1").title, hcc("task show 1").body], ["Half a thought", "and the rest"]);
  await press(again, "New task");
  assert.equal(await again.getByLabel("Title").inputValue(), "");
}

export async function the_task_of_a_dead_or_blocked_agent_is_reassigned() {
  loadPlan([{ title: "one" }, { title: "two" }]);
  await deadPeer("gone", () => hcc("task claim --peer gone 1"));
  hcc("task claim --peer stuck 2");
  hcc("task update --peer stuck 2 --status blocked --summary why");
  hcc("join --peer ada");
  const page = await visit(open());
  for (const id of [1, 2]) {
    await goTo(page, `view=task&id=${id}`);
    await sees(panel(page, "About"), id === 1 ? "gone" : "stuck");
    await press(page, "Reassign");
    await attempt(page, { "Assign to": "adda" }, "Assign");
    await sees(dialog(page), "no peer adda; did you mean ada?");
    await submit(page, { "Assign to": "ada" }, "Assign");
    const { status, owner, assignee } = hcc(`task show ${id}`);
    assert.deepEqual([status, owner, assignee], ["pending", null, "ada"]);
  }
}

export async function a_retry_repeats_the_request_that_was_sent_and_not_a_newer_preview() {
  const ada = agent("ada");
  ada.write("src/a.rs", "changed\n");
  const link = new URL(open());
  const page = await visit(link.href);
  await go(page, "Changes");
  await press(page, "Undo");
  await sees(dialog(page), "src/a.rs");
  await loseNextAnswer(page, "UndoChanges");
  await press(dialog(page), "Undo");
  await sees(dialog(page), "got no answer");
  await press(dialog(page), "Close");
  ada.write("later.txt", "later\n");
  // The new console does not have the old one's replies.
  await page.goto(hcc(`web --port ${link.port}`).url);
  await sees(panel(page, "Agents"), "ada");
  await go(page, "Changes");
  await press(page, "Undo");
  await button(dialog(page), "Try again").waitFor();
  assert.doesNotMatch(await dialog(page).innerText(), /later.txt/);
  await press(dialog(page), "Try again");
  await sees(dialog(page), "the files have changed since the preview");
  assert.deepEqual([read("src/a.rs"), read("later.txt")], ["original\n", "later\n"]);
}

export async function typing_during_a_request_keeps_its_id_and_an_old_request_is_not_retried() {
  const page = await visit(open());
  await go(page, "Tasks");
  await press(page, "New task");
  await fill(dialog(page), "Title", "Port");
  const typingMeanwhile = async (route) => {
    await page.keyboard.type("x");
    await route.abort();
  };
  await page.route("**/CreateTask", typingMeanwhile, { times: 1 });
  await page.keyboard.press("Enter");
  await button(dialog(page), "Try again").waitFor();
  await page.clock.setFixedTime(Date.now() + 3_600_000);
  await press(dialog(page), "Try again");
  await sees(dialog(page), "Check before you repeat it");
  assert.deepEqual(hcc("task list"), []);
  await submit(page, {}, "Create");
  assert.equal(hcc("task show 1").title, "Port");
}

export async function an_old_draft_overwrites_no_later_edit_and_abandoning_keeps_the_summary() {
  loadPlan([{ title: "main" }, { title: "two" }, { title: "three" }]);
  const page = await visit(open());
  await goTo(page, "view=task&id=1");
  await press(page, "Edit");
  await fill(dialog(page), "Details", "mine");
  await fill(dialog(page), "After tasks", "2");
  await page.keyboard.press("Escape");
  hcc("task edit --peer ada 1 --body theirs --after 3");
  await sees(panel(page, "About"), "theirs");
  await press(page, "Edit");
  await attempt(page, {}, "Save");
  await sees(dialog(page).locator("dd"), "theirs");
  assert.equal(hcc("task show 1").body, "theirs");
  await submit(page, {}, "Save");
  assert.deepEqual([hcc("task show 1").body, hcc("task show 1").after], ["mine", [2, 3]]);

  hcc("task claim --peer ada 1");
  hcc("task update --peer ada 1 --status blocked --summary findings");
  await sees(page.getByRole("main"), "Why it is blocked");
  await press(page, "Abandon");
  await submit(page, { Reason: "obsolete" }, "Abandon");
  assert.equal(hcc("task show 1").summary, "obsolete\nBefore that: findings");
}

export async function the_work_of_one_worktree_is_shown_and_undone_alone() {
  git("worktree add -q -b side ../side");
  const ada = agent("ada");
  ada.write("here.txt", "here\n");
  ada.write("../side/there.txt", "there\n");
  const page = await visit(open());
  await go(page, "Changes");
  await follow(row(panel(page, "Uncommitted work"), "in side"), "Diff");
  await sees(panel(page, "Diff"), "there.txt");
  await press(page, "Undo");
  await submit(page, {}, "Undo");
  await sees(panel(page, "Diff"), "No lines differ");
  assert.deepEqual([git("status --short"), git("-C ../side status --short")], ["?? here.txt", ""]);
}

export async function a_double_click_marks_one_question_read() {
  for (const question of ["first?", "second?"]) hcc("ask human --from ada", question);
  const page = await visit(open());
  await go(page, "Needs you");
  await panel(page, "In all projects").waitFor();
  await button(page, "Mark read").click();
  await loses(page, "first?");
  let requests = 0;
  page.on("request", (request) => request.url().endsWith("/Ack") && requests++);
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  hcc("ask human --from ada third?");
  await sees(page, "third?");
  assert.deepEqual([requests, inbox("human")], [0, ["second?", "third?"]]);
}

export async function a_rename_is_undone_whole_and_a_file_without_a_copy_is_refused_in_the_preview() {
  const ada = agent("ada");
  ada.bash("mv src/a.rs src/b.rs");
  const page = await visit(open());
  await goTo(page, "view=change&id=1");
  await sees(page, "Made with");
  await press(page, "Undo all 2");
  await submit(page, {}, "Undo");
  assert.equal(git("status --short"), "");
  ada.bash("head -c 9000000 /dev/zero > huge");
  await goTo(page, `view=change&id=${hcc("change list")[0].id}`);
  await sees(page, "to huge");
  await press(page, "Undo");
  await sees(dialog(page), "hcc has no copy");
  assert.equal(await button(dialog(page), "Undo").count(), 0);
}

export async function a_commit_is_held_to_its_branch_and_a_slow_one_is_followed_by_a_reopened_dialog() {
  agent("ada").write("src/a.rs", "one\n");
  const page = await visit(open());
  await go(page, "Changes");
  await press(page, "Commit");
  await sees(dialog(page), "on main in");
  git("checkout -q -b other");
  await attempt(page, { "Commit message": "x" }, "Commit");
  await sees(dialog(page), "on another branch by now");
  await sees(dialog(page), "on other in");
  writeFileSync(".git/hooks/pre-commit", "#!/bin/sh\nuntil [ -e .git/go ]; do sleep 0.05; done\n", { mode: 0o755 });
  await press(dialog(page), "Commit");
  await press(dialog(page), "Close");
  await press(page, "Commit");
  await button(dialog(page), "Working…").waitFor();
  write(".git/go", "");
  await dialog(page).waitFor({ state: "detached" });
  assert.equal(git("log --format=%s other"), "x\nfirst");
}
