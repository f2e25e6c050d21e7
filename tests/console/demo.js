// Fills a project with made-up work, and lists every view of it.

import { dialog, follow, goTo, openTerminals, panel, press, sees, type } from "./browser.js";
import { agent, commitFiles, eventually, git, hcc, loadPlan, read, start } from "./world.js";

const PARSER = `use crate::lexer::{Lexer, Token};

pub struct Parser<'a> {
    lexer: Lexer<'a>,
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { lexer: Lexer::new(source) }
    }

    pub fn expression(&mut self) -> Expression {
        let left = self.operand().unwrap();
        self.binary(left, 0)
    }
}
`;

export async function fillDemo() {
  commitFiles({ "src/parser/mod.rs": PARSER, "docs/grammar.md": "# Grammar\n", "src/check/errors.rs": "// Errors.\n" });
  git("worktree add -q -b spans ../spans");
  loadPlan([
    { key: "all", title: "Split the front end into crates" },
    { key: "lexer", title: "Move the lexer into its own crate", parent: "all" },
    {
      key: "parser",
      title: "Move the parser into its own crate",
      after: ["lexer"],
      parent: "all",
      body: "Keep the public names.",
    },
    { key: "spans", title: "Report spans in type errors", after: ["lexer"] },
    { key: "docs", title: "Document the grammar", after: ["lexer"] },
    { title: "Fuzz the new parser", after: ["parser", "spans"], parent: "all" },
  ]);
  const team = {};
  for (const [name, kind, folder] of [
    ["ada", "claude"],
    ["bo", "codex", "../spans"],
    ["cy", "gemini"],
  ]) {
    const { pid } = hcc(`peer start ${name} --kind ${kind} -- env PS1=${name}> sh`);
    team[name] = agent(name, folder);
    hcc(`join --peer ${name} --kind ${kind} --pid ${pid}`, "--root", folder ?? ".");
  }
  hcc("task claim --peer ada 2");
  hcc("task done --peer ada 2 --summary", "The lexer is now the crate front-lexer.");
  for (const [peer, id, path] of [
    ["ada", 3, "src/parser"],
    ["bo", 4, "src/check/errors.rs"],
    ["cy", 5, "docs/grammar.md"],
  ]) {
    hcc(`task claim --peer ${peer} ${id}`);
    if (peer !== "ada") hcc(`lock acquire --peer ${peer} --task ${id} ${path}`);
  }
  hcc("task update --peer ada 3 --status running");
  team.cy.write("docs/grammar.md", "# Grammar\n\nAn expression is an operand, then any number of operators.\n");
  team.bo.write("src/parser/mod.rs", PARSER.replace(".unwrap()", '.expect("an operand")'));
  const fallible = read("src/parser/mod.rs")
    .replace("-> Expression", "-> Result<Expression>")
    .replace(".unwrap()", "?");
  team.ada.write("src/parser/mod.rs", fallible);
  hcc("lock acquire --peer ada --task 3 src/parser --reason", "moving the parser");
  hcc("task update --peer bo 4 --status blocked --summary", "Spans need the parser's new error type.");
  hcc("task update --peer cy 5 --status review --summary", "All rules but macros are covered.");
  const lists = ["--changed-files", "docs/grammar.md", "--tests", "mdbook test", "--risks", "Macros are missing"];
  hcc("handoff create --peer cy --task 5", ...lists, "--summary", "The grammar is written down, but for macros.");
  hcc("note set --peer ada parser-api", "The old names stay for one release.");
  const question = hcc("ask human --from ada --task 3", "Should the old parser API stay for one release?").id;
  start("hccctl", "lock acquire --peer bo src/parser/span.rs --wait 600");
  await eventually("it waits", () => hcc("lock list").some((lock) => lock.waiters.length > 0));
  const change = hcc("change list --by ada")[0].id;

  const at = (address, text) => async (page) => {
    await goTo(page, address);
    await sees(page.getByRole("main"), text);
  };
  const opening = (view, label, text) => async (page) => {
    await view(page);
    await press(page, label);
    await sees(dialog(page), text);
  };
  const views = {
    overview: at("view=overview", "moving the parser"),
    needs: at("view=needs", "In all projects"),
    tasks: at("view=tasks", "waits for"),
    task: at("view=task&id=3", "1 of 6 done"),
    review: at("view=task&id=5", "All rules but"),
    changes: at("view=changes", "both changed"),
    change: at(`view=change&id=${change}`, "Result<Expression>"),
    async work(page) {
      await views.changes(page);
      await follow(panel(page, "Uncommitted work"), "Diff");
      await sees(page, "Result<Expression>");
    },
    agent: at("view=agent&id=ada", "Last heard"),
    mail: at("view=mail", "Handoff #1"),
    message: at(`view=message&id=${question}`, "Reply to ada"),
    handoff: at("view=handoff&id=1", "Macros are missing"),
    timeline: at("view=timeline", "lock waiting"),
    node: at("view=node", "Other hosts"),
    search: at("view=search&id=parser", "note parser-api"),
    note: at("view=note&id=parser-api", "one release"),
    async terminals(page) {
      await openTerminals(page, "ada", "bo");
      await type(page, "ada", "clear; git status --short; echo ok-$?");
      await sees(page, "ok-0");
    },
  };
  return {
    ...views,
    "new-task": opening(views.tasks, "New task", "Assign to"),
    "take-over": opening(views.overview, "Take over", "Reason"),
    reject: opening(views.review, "Reject", "Reason"),
    undo: opening(views.change, "Undo", "src/parser/mod.rs"),
    commit: opening(views.change, "Commit this file", "Commit message"),
    async "clean-up"(page) {
      await opening(views.node, "Clean up", "Older than")(page);
      await page.getByLabel("Older than").fill("0");
      await press(page, "Preview");
      await sees(page, "Nothing is deleted yet");
    },
  };
}

/** Shows a view afresh, and waits until all of it has loaded. */
export async function show(page, view) {
  await goTo(page, "view=node&id=away");
  await view(page);
  await page.locator("[aria-busy]").first().waitFor({ state: "detached" });
}
