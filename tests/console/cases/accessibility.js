// axe-core finds no serious violation in any view or dialog, and none is wider than the screen.

import assert from "node:assert/strict";
import { banner, LAPTOP, PHONE, press, sees, submit, visit } from "../browser.js";
import { fillDemo, show } from "../demo.js";
import { open, read } from "../world.js";

const AXE = read(new URL(import.meta.resolve("axe-core/axe.min.js")));

async function violations(page) {
  // A script of the debugger is not subject to the page's content security policy.
  if (await page.evaluate(() => !window.axe)) await page.evaluate(AXE);
  const found = await page.evaluate(() => axe.run({ resultTypes: ["violations"] }));
  const serious = found.violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
  return serious.flatMap(({ id, nodes }) =>
    nodes.slice(0, 3).map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`),
  );
}

async function checkEveryView(colorScheme, viewport) {
  const views = await fillDemo();
  const page = await visit(open(), { colorScheme, viewport });
  const found = [];
  const check = async (name) => {
    found.push(...(await violations(page)).map((violation) => `${name}: ${violation}`));
    if ((await page.evaluate(() => document.documentElement.scrollWidth)) > viewport.width)
      found.push(`${name}: too wide`);
  };
  for (const [name, view] of Object.entries(views)) {
    await show(page, view);
    await check(name);
  }
  await show(page, views["new-task"]);
  await submit(page, { Title: "x", "Assign to": "nobody" }, "Create");
  await page.route("**/ListTasks*", (route) => route.abort());
  await sees(banner(page), "could not be read");
  await check("a warning and a banner");
  await press(page, "Sign out");
  await page.getByLabel("Token").waitFor();
  await check("sign-in");
  assert.deepEqual(found, []);

  await page.evaluate(() => document.body.append(document.createElement("input")));
  assert.match((await violations(page)).join(), /^label/, "the check can fail");
}

export async function every_view_is_accessible_in_the_light_theme() {
  await checkEveryView("light", LAPTOP);
}

export async function every_view_is_accessible_in_the_dark_theme_on_a_phone() {
  await checkEveryView("dark", PHONE);
}
