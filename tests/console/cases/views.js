// Each view does its job by keyboard alone, and hccctl confirms the result.

import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { resolve } from "node:path";
import {
  attempt,
  button,
  dialog,
  fill,
  follow,
  go,
  goTo,
  loses,
  openTerminals,
  panel,
  press,
  row,
  sees,
  submit,
  type,
  use,
  visit,
  visitByKeyboard,
} from "../browser.js";
import { agent, commitFiles, eventually, git, hcc, holders, inbox, loadPlan, open, read, tmux } from "../world.js";

const TEN_LINES = "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n";

export async function needs_of_all_projects_are_counted_announced_and_dealt_with() {
  mkdirSync("../other");
  hcc("init --root ../other");
  const page = await visitByKeyboard(open(), { permissions: ["notifications"] });
  await go(page, "Needs you");
  await sees(page, "Nothing.");
  await page.evaluate(() => {
    const Real = Notification;
    window.announced = [];
    window.Notification = new Proxy(Real, {
      construct(_, details) {
        window.announced.push(new Real(...details));
        return window.announced.at(-1);
      },
    });
  });
  const announced = () => page.evaluate(() => window.announced.map(({ title }) => title));
  hcc("msg send --from ada human quiet");
  await sees(page, "quiet");
  await press(page, "Turn notifications on");
  await button(page, "Turn notifications off").waitFor();
  hcc("ask human --root ../other --from bo merge?");
  await eventually("the title counts both", async () => (await page.title()).startsWith("(2) Needs you"));
  assert.deepEqual(await announced(), ["question · bo in other"]);

  await press(row(page, "quiet"), "Mark read");
  await loses(page, /^quiet$/);
  await follow(row(page, "merge?"), "Open");
  await fill(page, "Reply to bo", "go ahead");
  await page.keyboard.press("Control+Enter");
  await eventually("the title counts none", async () => (await page.title()).startsWith("Message · other"));
  assert.deepEqual([hcc("needs"), inbox("bo --root ../other")], [[], ["go ahead"]]);
  assert.equal(await page.getByLabel("Reply to bo").inputValue(), "");
}

export async function changes_are_filtered_read_undone_restored_and_committed() {
  commitFiles({ "shared.txt": TEN_LINES });
  const [ada, bo] = [agent("ada"), agent("bo")];
  hcc("task create --peer ada Port");
  hcc("task claim --peer ada 1");
  ada.write("shared.txt", TEN_LINES.replace("1\n", "one\n"));
  bo.hook("PostToolUse", { tool_name: "Read", tool_input: { file_path: resolve("shared.txt") } });
  bo.write("shared.txt", read("shared.txt").replace("10\n", "ten\n"));
  bo.write("own.txt", "bo's\n");
  const page = await visitByKeyboard(open());
  const list = panel(page, "Recorded changes");
  const filtersTo = async (label, text, ids) => {
    await go(page, "Changes");
    await eventually("all are listed", async () => (await list.getByRole("listitem").count()) === 3);
    await fill(page, label, text);
    await page.keyboard.press("Enter");
    const listed = () => list.getByRole("link", { name: /^#/ }).allTextContents();
    await eventually(`${label} gives ${ids}`, async () => (await listed()).map((it) => it[1]).join() === ids);
  };
  await filtersTo("Agent", "bo", "3,2");
  await filtersTo("Task", "1", "1");
  await filtersTo("File or folder", "shared.txt", "2,1");

  await follow(page, "#2 shared.txt");
  await sees(page.locator(".added"), "ten");
  const margins = await page.locator(".removed, .added").evaluateAll((lines) => lines.map((it) => it.dataset.margin));
  assert.deepEqual(margins, ["   10       -", "         10 +"]);
  await press(page, "Undo");
  await submit(page, {}, "Undo");
  assert.equal(read("shared.txt"), TEN_LINES.replace("1\n", "one\n"));
  assert.equal(hcc("change list")[0].author, "human");

  await go(page, "Changes");
  await follow(row(panel(page, "Uncommitted work"), "ada"), "Diff");
  await sees(page.locator(".added"), "one");
  await press(page, "Commit");
  await submit(page, { "Commit message": "-Spell one" }, "Commit");
  assert.equal(git("show --format=%s --name-only"), "-Spell one\n\nshared.txt");
  assert.match(inbox("ada").join(), /commit/);

  await go(page, "Changes");
  await press(row(panel(page, "Uncommitted work"), "bo"), "Undo");
  await submit(page, {}, "Undo");
  assert.equal(git("status --short"), "");
  await follow(page, "#3 own.txt");
  await press(page, "Restore to after");
  await submit(page, {}, "Restore");
  assert.equal(read("own.txt"), "bo's\n");
}

export async function conflicts_between_worktrees_show_with_their_lines_and_go() {
  git("worktree add -q -b side ../side");
  agent("ada").write("src/a.rs", "ours\n");
  agent("bo", "../side").write("src/a.rs", "theirs\n");
  const page = await visitByKeyboard(open());
  await go(page, "Changes");
  const conflicts = panel(page, "Conflicts between worktrees");
  await use(conflicts.getByText("The conflicting lines"));
  assert.match(await conflicts.innerText(), /src\/a.rs.*ada, bo.*ours.*theirs/s);
  assert.equal(hcc("conflicts").length, 1);
  await press(row(panel(page, "Uncommitted work"), "bo"), "Undo");
  await submit(page, {}, "Undo");
  await sees(conflicts, "None was found");
  assert.equal(hcc("conflicts").length, 0);
}

export async function an_agents_page_has_its_work_mail_and_terminal() {
  hcc("peer start ada -- sh");
  const ada = agent("ada");
  hcc("task create --peer ada Port");
  hcc("task claim --peer ada 1");
  ada.write("src/a.rs", "changed\n");
  hcc("lock acquire --peer ada docs");
  hcc("lock acquire --peer bo other");
  hcc("msg send --from bo ada hello");
  hcc("msg send --from bo human unrelated");
  ada.hook("PermissionRequest", { tool_name: "Bash", tool_input: { command: "make deploy" } });
  const page = await visitByKeyboard(open());
  await follow(panel(page, "Agents"), "ada");
  const shown = {
    State: "make deploy",
    "Open tasks": "#1 Port",
    Locks: "docs",
    Changes: "src/a.rs",
    Messages: "hello",
  };
  for (const [name, text] of Object.entries(shown)) await sees(panel(page, name), text);
  assert.doesNotMatch(await page.getByRole("main").innerText(), /other|unrelated/);
  await type(page, "ada", "echo typed-$((6*7))");
  await eventually("it has run", () => hcc("peer tail ada").text.includes("typed-42"));
  await press(page, "Message");
  await submit(page, { Message: "well done" }, "Send");
  await press(row(panel(page, "Locks"), "docs"), "Release");
  await submit(page, { Reason: "unused" }, "Release");
  assert.deepEqual(holders(), ["other bo"]);
  assert.match(inbox("ada").join(), /well done.*unused/);
}

export async function terminals_stand_side_by_side_and_have_an_address() {
  for (const name of ["left", "right"]) hcc(`peer start ${name} -- sh`);
  const page = await visitByKeyboard(open());
  await openTerminals(page, "left", "right");
  await page.reload();
  for (const name of ["right", "left"]) {
    await type(page, name, `echo ${name}-$((6*7))`);
    await eventually("it has run", () => hcc(`peer tail ${name}`).text.includes(`${name}-42`));
  }
  assert.doesNotMatch(hcc("peer tail left").text, /right/);
  const [left, right] = await Promise.all(
    ["left", "right"].map((it) => panel(page, `Terminal of ${it}`).boundingBox()),
  );
  assert(left.y === right.y && left.x + left.width < right.x);
  await press(panel(page, "Terminal of left"), "Hide");
  await eventually("one is attached", () => tmux("list-clients").trim().split("\n").length === 1);
}

export async function a_task_is_created_edited_assigned_rejected_approved_and_reopened() {
  loadPlan([{ title: "first" }, { title: "second" }]);
  hcc("join --peer ada");
  const page = await visitByKeyboard(open());
  const act = async (label, fields, verb = label) => {
    await press(page, label);
    await submit(page, fields, verb);
    return hcc("task show 3");
  };
  await go(page, "Tasks");
  await act("New task", { Title: "Port", "After tasks": "1" }, "Create");
  assert.equal(await page.evaluate(() => document.activeElement.textContent), "New task");
  await follow(page, "#3 Port");
  const edited = await act("Edit", { Title: "Port it", Details: "All", "After tasks": "#2", Priority: "5" }, "Save");
  assert.deepEqual([edited.title, edited.body, edited.after, edited.priority], ["Port it", "All", [2], 5]);
  await sees(panel(page, "About"), "task #2");
  await press(page, "Edit");
  await attempt(page, { "After tasks": "3" }, "Save");
  await sees(dialog(page), "That prerequisite would make a cycle");
  await submit(page, { "After tasks": " " }, "Save");
  assert.equal((await act("Assign", { "Assign to": "ada" })).assignee, "ada");
  hcc("task claim --peer ada 3");
  hcc("task update --peer ada 3 --status review --summary tried");
  assert.equal((await act("Reject", { Reason: "no tests" })).status, "running");
  assert.match(inbox("ada").join(), /no tests/);
  hcc("task update --peer ada 3 --status review --summary tested");
  await sees(panel(page, "Result"), /^tested/);
  assert.equal((await act("Approve", {})).status, "done");
  assert.equal((await act("Reopen", {})).status, "pending");
  hcc("task claim --peer ada 3");
  assert.equal((await act("Unclaim", {})).owner, null);
  await button(page, "Unclaim").waitFor({ state: "detached" });
  assert.equal((await act("Abandon", { Reason: "obsolete" })).status, "abandoned");
}

export async function a_plan_is_drawn_in_order_with_its_progress() {
  loadPlan([
    { key: "all", title: "whole" },
    { key: "a", title: "lexer", parent: "all" },
    { key: "b", title: "parser", after: ["a"], parent: "all" },
    { title: "docs", after: ["a"] },
    { title: "unrelated" },
  ]);
  const page = await visitByKeyboard(open());
  await goTo(page, "view=task&id=3");
  const plan = panel(page, "Plan");
  await sees(plan, "0 of 4 done");
  const xOf = async (name) => (await plan.getByRole("link", { name }).boundingBox()).x;
  const [lexer, parser, docs, whole] = await Promise.all(["lexer", "parser", "docs", "whole"].map(xOf));
  assert(lexer < parser && parser < whole && lexer < docs);
  assert.equal(await plan.locator("polyline").count(), 3);
  hcc("task claim --peer ada 2");
  hcc("task done --peer ada 2");
  await sees(plan, "1 of 4 done");
  await follow(plan, "#2 done lexer");
  await press(page, "Reopen");
  await submit(page, {}, "Reopen");
  await sees(plan, "0 of 4 done");
  assert.equal(hcc("task show 3").ready, false);
}

export async function search_and_filters_lead_to_addresses_that_can_be_shared() {
  hcc("task create --peer ada --to bo Straße");
  hcc("task create --peer ada other");
  const { id } = hcc("msg send --from ada human", "the straße is closed");
  hcc("msg ack --peer bo 1");
  hcc("note set --peer ada road STRAßE");
  hcc("handoff create --peer ada --summary straße");
  const link = open();
  const page = await visitByKeyboard(link);
  await panel(page, "Agents").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.type("straße\n");
  await sees(panel(page, "Results"), "note road");
  assert.equal(await panel(page, "Results").getByRole("listitem").count(), hcc("search straße").length);
  await follow(page, `message #${id}`);
  await sees(panel(page, "Thread"), "unread");
  const other = await visit(page.url());
  await fill(other, "Token", link);
  await press(other, "Sign in");
  await sees(panel(other, "Thread"), "the straße is closed");

  await go(page, "Mail");
  await sees(panel(page, "Messages"), "Task #1 assigned");
  await use(page.getByLabel("Unread only"), "Space");
  await loses(panel(page, "Messages"), "Task #1 assigned");
  await press(row(page, new RegExp(`#${id} ada to human unread`)), "Mark read");
  await sees(panel(page, "Messages"), "No messages");
  assert.deepEqual(inbox("human"), []);
  for (const [view, label, text, name, rows] of [
    ["Tasks", "Agent", "bo", "Pending", 1],
    ["Timeline", "Type", "task created", "Events", 2],
    ["Overview", "Agent or file", "AD", "Agents", 1],
  ]) {
    await go(page, view);
    await panel(page, name).getByRole("listitem").nth(rows).waitFor();
    await fill(page, label, text);
    await page.keyboard.press("Enter");
    await eventually(
      `${view} is filtered`,
      async () => (await panel(page, name).getByRole("listitem").count()) === rows,
    );
  }
}

export async function the_node_view_shows_a_clusters_hosts() {
  const { node, hosts } = hcc("cluster status");
  assert.equal(hosts.length, 2);
  const page = await visitByKeyboard(open());
  await go(page, "Node");
  await row(panel(page, "Cluster hosts"), `${node} connected`).waitFor();
  for (const { name, state } of hosts) await row(panel(page, "Cluster hosts"), `${name} ${state}`).waitFor();
  await row(panel(page, "Shared with the cluster"), "repo shared").waitFor();
}
