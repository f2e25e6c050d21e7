// An action does what was shown, does it once, and the page reports what the daemon has answered.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import {
  attempt,
  banner,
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
  writeFileSync(".git/hooks/pre-commit", "#!/bin/sh\necho 'the linter objects'; exit 1\n", { mode: 0o755 });
  agent("ada").write("src/a.rs", "one\n");
  const page = await visit(open());
  await go(page, "Changes");
  await press(page, "Commit");
  await attempt(page, { "Commit message": "x" }, "Commit");
  await sees(dialog(page), /Nothing was committed.*the linter objects/s);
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
    await submit(page, { "Assign to": "ada" }, "Assign");
    const { status, owner, assignee } = hcc(`task show ${id}`);
    assert.deepEqual([status, owner, assignee], ["pending", null, "ada"]);
  }
}
