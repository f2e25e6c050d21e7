// Every text can be found and read whole, and stays text.

import assert from "node:assert/strict";
import { dialog, fill, follow, go, goTo, LAPTOP, panel, press, row, sees, visit } from "../browser.js";
import { agent, eventually, git, hcc, loadPlan, open, write } from "../world.js";

const long = (name) => `${name}: ${"many words ".repeat(150)}the end of ${name}`;
const numbered = (count, name) => Array.from({ length: count }, (_, index) => `${name}${index}`);

export async function every_wait_and_question_needs_you_however_many_there_are() {
  for (const question of numbered(13, "question-")) hcc("ask human --from ada", question);
  const page = await visit(open());
  await sees(panel(page, "Needs you"), "9 more");
  await eventually("the title counts them", async () => (await page.title()).startsWith("(14) "));
  await follow(page, "See all");
  await sees(panel(page, "In all projects"), "f110, held up by holder");
  assert.equal(await row(panel(page, "In all projects"), "question-").count(), 13);
  await follow(row(page, "f110"), "Open");
  await sees(panel(page, "Locks"), "f110");
}

export async function a_handoff_and_a_long_thread_are_read_whole() {
  const lists = ["--changed-files", numbered(40, "src/file").join(), "--risks", numbered(10, "risk").join()];
  hcc("handoff create --peer ada", ...lists, "--summary", long("summary"));
  const first = hcc("ask human --from ada", long("first")).id;
  for (const text of [long("second"), ...numbered(105, "reply")]) hcc(`msg reply --from bo ${first}`, text);
  const page = await visit(open());
  await go(page, "Mail");
  await follow(page, "Handoff #1");
  for (const text of ["the end of summary", "src/file39", "risk9"]) await sees(page, text);
  assert(await page.getByText("risk9").evaluate((risk) => risk.scrollHeight === risk.clientHeight));
  await goTo(page, `view=message&id=${first}`);
  for (const text of ["the end of first", "the end of second", "reply104"]) await sees(panel(page, "Thread"), text);
  await fill(page, "Reply to ada", "being typed");
  hcc(`msg reply --from bo ${first} newest`);
  await sees(panel(page, "Thread"), "newest");
  assert.equal(await page.getByLabel("Reply to ada").inputValue(), "being typed");
}

export async function a_sync_conflict_is_readable_and_names_its_project_and_task() {
  const page = await visit(open());
  await sees(panel(page, "Agents"), hcc("sync status").partner);
  await go(page, "Node");
  await sees(panel(page, "Partner"), /^connected/);
  const conflict = row(panel(page, "Sync conflicts"), "A field of a task");
  await press(conflict, "Show all");
  assert.match(await conflict.innerText(), /repo.*task #1.*the end of the lost text/s);
  assert.doesNotMatch(await panel(page, "Sync conflicts").innerText(), /[0-9a-f]{8}-[0-9a-f]{4}-|[{}]/);
  await follow(conflict, "task #1");
  await sees(panel(page, "About"), "later");
}

export async function a_task_shows_everything_and_the_board_has_every_status() {
  loadPlan([
    ...["old", "new", "dropped"].map((title) => ({ key: title, title })),
    { title: "main", after: ["old"], to: "ada", priority: 7, body: long("body") },
  ]);
  for (const id of [2, 1]) {
    hcc(`task claim --peer ada ${id}`);
    hcc(`task done --peer ada ${id} --summary result-${id}`);
  }
  hcc("task update --peer ada 3 --status abandoned");
  hcc("task claim --peer ada 4");
  hcc("task update --peer ada 4 --status blocked --summary", long("reason"));
  hcc("handoff create --peer ada --task 4 --summary half-done");
  hcc("lock acquire --peer ada src/a.rs --scope parse");
  hcc("lock acquire --peer bo src/a.rs --scope print");
  const page = await visit(open());
  for (const text of [/only parse.*ada/, /only print.*bo/]) await row(panel(page, "Locks"), text).waitFor();
  await go(page, "Tasks");
  await sees(panel(page, "Abandoned"), "#3 dropped");
  await sees(panel(page, "Done"), "#1 old");
  assert.deepEqual(await panel(page, "Done").getByRole("link", { name: "#" }).allTextContents(), ["#1 old", "#2 new"]);
  await follow(page, "#4 main");
  await sees(panel(page, "Why it is blocked"), "the end of reason");
  assert.match(
    await panel(page, "About").innerText(),
    /the end of body.*Assignee\s+ada.*Priority\s+7.*After\s+task #1/s,
  );
  await sees(panel(page, "Handoffs"), "half-done");
  await sees(panel(page, "Results that it builds on"), "result-1");
  await follow(panel(page, "About"), "task #1");
  await sees(panel(page, "Result"), "result-1");
}

export async function a_large_project_loads_a_bounded_amount_and_next_goes_to_the_top() {
  const page = await visit(open());
  for (const [view, name] of Object.entries({
    Overview: "Locks",
    Tasks: "Done",
    Mail: "Messages",
    Timeline: "Events",
  })) {
    await go(page, view);
    const first = panel(page, name).getByRole("listitem").first();
    const before = await first.textContent();
    await press(panel(page, name), "Next");
    assert.notEqual(await first.textContent(), before);
    const { y } = await first.boundingBox();
    assert(y >= 0 && y < LAPTOP.height, `the first row of ${name} is at ${y}`);
    await go(page, "Node");
    await page.goBack();
    await sees(panel(page, name), "Page 2");
    await press(panel(page, name), "Previous");
    await sees(panel(page, name), "Page 1");
    assert((await page.locator("*").count()) < 2000, view);
  }
  const requests = await page.evaluate(() => performance.getEntriesByType("resource").map((entry) => entry.toJSON()));
  const largest = Math.max(...requests.filter(({ name }) => name.includes("/api/")).map((it) => it.decodedBodySize));
  assert(largest > 5000 && largest < 50_000, String(largest));
}

export async function markup_is_text() {
  const markup = "<img src=x onerror=alert(1)>";
  git("worktree add -q -b side ../side");
  hcc("task create --peer ada --title", markup, "--body", markup);
  hcc("task create --peer ada --parent 1 --title", markup);
  agent("ada").bash(`echo '${markup}\u202e' > '${markup}'`);
  agent("bo", "../side").write(markup, `${markup}!\n`);
  hcc("join --peer", markup, "--kind", markup, "--branch", markup);
  hcc("lock acquire --peer ada --resource", markup, "--reason", markup);
  hcc("ask human --from ada", markup);
  hcc("handoff create --peer ada --summary", markup, "--changed-files", markup);
  const page = await visit(open());
  const shown = {
    "view=overview": ["Needs you", "Agents", "Locks"],
    "view=tasks": ["Pending"],
    "view=task&id=1": ["About", "Plan", "Subtasks"],
    "view=mail": ["Messages", "Handoffs"],
    "view=handoff&id=1": ["Summary", "Files"],
    "view=timeline": ["Events"],
    "view=search&id=onerror": ["Results"],
    [`view=agent&id=${encodeURIComponent(markup)}`]: ["State"],
    "view=changes": ["Recorded changes", "Conflicts between worktrees"],
    "view=change&id=1": ["Diff"],
  };
  for (const [address, panels] of Object.entries(shown)) {
    await goTo(page, address);
    for (const name of panels) await sees(panel(page, name), markup);
    assert.equal(await page.locator("img").count(), 0, address);
  }
  await sees(page.locator(".added"), `${markup}<U+202E>`);
  await sees(page, `echo '${markup}`);
  await press(page, "Undo");
  await sees(dialog(page), markup);
  assert.equal(await page.locator("img").count(), 0);
}

export async function a_diff_shows_changed_line_ends_odd_names_and_all_of_a_long_file() {
  const ada = agent("ada");
  ada.write('q"uote.txt', "one\r\ntwo\r\n");
  ada.write('q"uote.txt', "one\ntwo\n");
  ada.write("long.txt", numbered(13_000, "line").join("\n"));
  const page = await visit(open());
  const lines = () => panel(page, "Diff").locator("h3, .added, .removed").allTextContents();
  await goTo(page, "view=change&id=1");
  await sees(page.locator(".added"), "two");
  assert.deepEqual(await lines(), ['q"uote.txt', "one", "two"]);
  await goTo(page, "view=change&id=2");
  await sees(page.locator(".removed"), "two");
  assert.deepEqual(await lines(), ['q"uote.txt', "one<U+000D>", "two<U+000D>", "one", "two"]);
  await goTo(page, "view=change&id=3");
  await press(page, "Show more");
  await eventually("all is there", async () => (await lines()).at(-1) === "line12999");
}

export async function a_record_that_is_off_is_said_to_be() {
  hcc("down");
  write(`${process.env.HCC_HOME}/config.toml`, "[changes]\nenabled = false\n");
  hcc("task create --peer ada Port");
  const page = await visit(open());
  for (const address of ["view=agent&id=ada", "view=task&id=1"]) {
    await goTo(page, address);
    await sees(panel(page, "Changes"), "so nothing new is listed");
    assert.equal(await page.getByRole("button", { name: /Undo|Commit/ }).count(), 0);
  }
}
