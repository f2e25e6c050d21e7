// Choosing and adding projects, also ones that have moved or gone.

import assert from "node:assert/strict";
import { mkdirSync, renameSync, rmdirSync } from "node:fs";
import { resolve } from "node:path";
import { attempt, dialog, go, PHONE, panel, press, sees, submit, visit, visitByKeyboard } from "../browser.js";
import { hcc, open } from "../world.js";

export async function a_project_is_shown_although_its_first_root_is_missing() {
  for (const folder of ["a-gone", "b-here"]) mkdirSync(`../${folder}`);
  hcc("init --root ../a-gone");
  hcc("project link a-gone --root ../b-here");
  hcc("lock acquire --peer a --root ../b-here --resource port:1");
  rmdirSync("../a-gone");
  const page = await visit(hcc("web --port 0 --root ../b-here").url);
  await sees(panel(page, "Locks"), "port:1");
}

export async function the_picker_names_the_project_that_is_shown() {
  for (const folder of ["alpha", "one/zeta", "two/zeta"]) {
    mkdirSync(`../${folder}`, { recursive: true });
    hcc(`init --root ../${folder}`);
    hcc(`lock acquire --peer a --root ../${folder} --resource`, `of:${folder}`);
  }
  const page = await visit(hcc("web --port 0 --root ../two/zeta").url);
  const picker = page.getByRole("combobox", { name: "Project" });
  const shows = async (folder) => {
    await sees(panel(page, "Locks"), `of:${folder}`);
    assert((await picker.evaluate((select) => select.selectedOptions[0].text)).endsWith(folder));
  };
  await shows("two/zeta");
  await picker.selectOption({ label: resolve("../one/zeta") });
  await shows("one/zeta");
  await page.reload();
  await shows("one/zeta");
  await picker.selectOption({ label: "alpha" });
  await shows("alpha");
}

export async function the_first_visit_leads_to_a_project_and_a_tilde_means_the_home_folder() {
  mkdirSync(`${process.env.HOME}/code`);
  const page = await visitByKeyboard(open(), { viewport: PHONE });
  await sees(page, "No project yet");
  await press(page, "Add project");
  await attempt(page, { Folder: "/not/there" }, "Add");
  await sees(dialog(page), "No such file");
  await submit(page, { Folder: "~/code" }, "Add");
  await sees(page, "Nobody is here yet");
  assert.deepEqual(
    hcc("project list").map(({ root }) => root),
    [`${process.env.HOME}/code`],
  );
  assert.deepEqual(hcc("peers --project code"), [], "looking makes nobody a peer");
}

export async function a_moved_or_deleted_project_leaves_the_picker() {
  mkdirSync("../old");
  hcc("init --root ../old");
  hcc("task create --root ../old --peer a kept");
  const page = await visit(open("--root ../old"));
  const picker = page.getByRole("combobox", { name: "Project" });
  await go(page, "Tasks");
  renameSync("../old", "../new");
  const moved = hcc("init --root ../new").id;
  await sees(page, /The folder .*old is gone/);
  await sees(panel(page, "Pending"), "kept");
  await picker.selectOption(moved);
  await sees(panel(page, "Pending"), "None");
  hcc("project forget --root ../new --purge --yes");
  await sees(page, "This project is gone");
  await picker.selectOption({ label: "repo" });
  await panel(page, "Pending").waitFor();
}
