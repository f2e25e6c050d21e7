// Times each view for the benchmark, which has filled the project. It prints `[[view, [milliseconds, …]], …]`.
//
// A view's time runs from asking a new tab for its address until every panel has its data and that has been drawn.

import { browser, visit } from "./browser.js";
import { agent, commitFiles, git, hcc, loadPlan, open } from "./world.js";

const ROUNDS = 5;
const DIFF_LINES = 10_000;
const PLAN_TASKS = 1000;

const source = (name) =>
  Array.from({ length: DIFF_LINES / 2 }, (_, line) => `    let ${name}_${line} = parse(tokens, ${line})?;\n`).join("");
commitFiles({ "large.rs": source("old") });
git("worktree add -q -b side ../side");
const terminals = ["ada", "bo"].map((name) => hcc(`peer start ${name} -- sh`).id);
agent("ada").write("large.rs", source("new"));
agent("bo", "../side").write("large.rs", source("other"));
const prerequisites = (task) => [task - 7, task - 10, task - 12].filter((key) => key >= 0).map(String);
loadPlan(
  Array.from({ length: PLAN_TASKS }, (_, task) => ({
    key: `${task}`,
    title: `Step ${task}`,
    after: prerequisites(task),
  })),
);
hcc("handoff create --peer ada --summary ported");

/** Each view's address, and the start of a text that it has only with its data. */
const VIEWS = {
  Overview: ["view=overview", "held by"],
  "Needs you": ["view=needs", "150 more"],
  Tasks: ["view=tasks", "90,000"],
  "Tasks of one agent": ["view=tasks&peer=p498", "#4990 Port"],
  "A task in a plan of 1,000": ["view=task&id=100500", "0 of 1000 done"],
  "An agent, with its terminal": ["view=agent&id=ada", "connected"],
  "Changes, with a conflict": ["view=changes", "both changed"],
  "A change of 10,000 lines": [`view=change&id=${hcc("change list --by ada")[0].id}`, "new_4999"],
  "Uncommitted work of 10,000 lines": [`view=work&id=ada&tree=${process.cwd()}`, "new_4999"],
  Mail: ["view=mail", "Handoff #1"],
  "Unread mail": ["view=mail&unread=1", "Handoff #1"],
  "A thread": ["view=message&id=50000", "message 50000"],
  "Two terminals": [`view=terminals&open=${terminals}`, "connected"],
  Timeline: ["view=timeline", "handoff created"],
  Node: ["view=node", "Other hosts"],
  "Search for a common word": ["view=search&id=parser", "Page 1"],
  "Search for a rare word": ["view=search&id=ported", "handoff #1"],
};

/** Runs in the page, and returns the time since its navigation began. */
async function untilUsable(text) {
  const isUsable = () => document.body.textContent.includes(text) && !document.querySelector("[aria-busy]");
  while (!isUsable()) await new Promise(requestAnimationFrame);
  // A task that a frame has queued runs after that frame is drawn.
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return performance.now();
}

try {
  const signedIn = await visit(open());
  await signedIn.getByRole("navigation").waitFor();
  const [context, start] = [signedIn.context(), signedIn.url()];
  await signedIn.close();
  const times = [];
  for (const [name, [address, text]] of Object.entries(VIEWS)) {
    const own = [];
    for (let round = 0; round < ROUNDS; round++) {
      const page = await context.newPage();
      await page.goto(`${start}&${address}`, { waitUntil: "domcontentloaded" });
      own.push(await page.evaluate(untilUsable, text));
      await page.close();
    }
    times.push([name, own]);
  }
  console.log(JSON.stringify(times));
} finally {
  await browser.close();
}
