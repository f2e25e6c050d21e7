// Fills a project with made-up work, and saves each view at two widths in both themes, in the folder that is named.

import { spawn } from "node:child_process";
import { browser, go, hcc, panel, press, sees, visit } from "./harness.js";

const work = [
  ["claude-3f9a", "claude", "Move the parser into its own crate", "src/parser", "running"],
  ["codex-81c2", "codex", "Report spans in type errors", "src/check/errors.rs", "blocked"],
  ["gemini-d047", "gemini", "Document the grammar", "docs/grammar.md", "review"],
];
for (const [index, [peer, kind, title, resource, status]] of work.entries()) {
  const { pid } = hcc(`peer start ${peer} --kind ${kind} -- sh`);
  hcc(`join --peer ${peer} --kind ${kind} --pid ${pid}`);
  hcc(`task create --peer ${peer} --title`, title);
  hcc(`task claim --peer ${peer} --id ${index + 1}`);
  hcc(`lock acquire --peer ${peer} --resource ${resource} --reason`, title.toLowerCase());
  hcc(`task update --peer ${peer} --id ${index + 1} --status ${status}`);
}
hcc("task create --peer claude-3f9a --after 1 --title", "Fuzz the new parser");
hcc("handoff create --peer gemini-d047 --changed-files docs/grammar.md --summary", "All rules but macros are covered.");
hcc("join --peer human");
hcc("msg send --from claude-3f9a --to human --body", "Should the old parser API stay for one release?");
const waiter = spawn("hccctl", "lock acquire --peer codex-81c2 --resource src/parser/span.rs --wait 300".split(" "));

const { url } = hcc("web --port 0");
for (const colorScheme of ["light", "dark"]) {
  for (const [size, viewport] of Object.entries({
    desktop: { width: 1280, height: 760 },
    phone: { width: 390, height: 800 },
  })) {
    const page = await visit(url, { colorScheme, viewport });
    const save = (name) => page.screenshot({ path: `${process.argv[2]}/${name}-${size}-${colorScheme}.png` });
    await sees(page, "held by");
    await save("overview");
    await press(page, "Terminal");
    await sees(page, /^connected/);
    await page.keyboard.type("hccctl peers; echo ok-$?\n");
    await sees(page, "ok-0");
    await save("terminal");
    await press(page, "Close");
    for (const [view, name] of Object.entries({ Node: "Partner", Mail: "Mail", Tasks: "Pending" })) {
      await go(page, view);
      await panel(page, name).waitFor();
      await save(view.toLowerCase());
    }
    await press(page, "New task");
    await save("dialog");
  }
}
waiter.kill();
await browser.close();
