// Who gets in, what they see, and how a session ends.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { request } from "node:http";
import { resolve } from "node:path";
import {
  button,
  fill,
  goTo,
  openTab,
  openTerminals,
  panel,
  press,
  sees,
  type,
  visit,
  visitByKeyboard,
} from "../browser.js";
import { agent, eventually, git, hcc, open, tmux, withToken } from "../world.js";

/** The status that a page, an action and a terminal each get. */
async function statuses(url, headers) {
  const status = (method, path, more) =>
    new Promise((done, failed) => {
      const asked = request(new URL(path, url), { method, agent: false, headers: { ...more, ...headers } });
      for (const event of ["response", "upgrade"]) asked.on(event, (reply) => done(reply.destroy().statusCode));
      asked.on("error", failed).end(method === "POST" ? JSON.stringify({ call: { project: "repo" }, body: "x" }) : "");
    });
  const upgrade = {
    connection: "upgrade",
    upgrade: "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": "AAAAAAAAAAAAAAAAAAAAAA==",
  };
  const terminal = `/api/terminal?project=${hcc("project list")[0].id}&terminal=sh&columns=80&rows=24`;
  return [
    await status("GET", "/"),
    await status("POST", "/api/call/Mail/Send", { "content-type": "application/json" }),
    await status("GET", terminal, upgrade),
  ];
}

async function credentials(page) {
  await page.getByRole("navigation").waitFor();
  const [cookie] = await page.context().cookies();
  assert.deepEqual([cookie.httpOnly, cookie.sameSite], [true, "Strict"]);
  const proof = await page.evaluate(() => localStorage.proof);
  return { cookie: `${cookie.name}=${cookie.value}`, "x-hcc-proof": proof, origin: new URL(page.url()).origin };
}

export async function strangers_are_refused() {
  hcc("peer start sh");
  const url = open();
  const own = await credentials(await visit(url));
  const { origin, cookie, "x-hcc-proof": proof } = own;
  assert.deepEqual(await statuses(url, { origin }), [401, 401, 401]);
  assert.deepEqual(await statuses(url, { origin, "x-hcc-proof": proof }), [401, 401, 401]);
  assert.deepEqual(await statuses(url, { origin, cookie }), [200, 401, 401], "another port's server has the cookie");
  assert.deepEqual(await statuses(url, { cookie, "x-hcc-proof": proof }), [200, 403, 403]);
  for (const foreign of [{ origin: "http://example.com" }, { origin: "http://127.0.0.1:1" }, { origin: "null" }]) {
    assert.deepEqual(await statuses(url, { ...own, ...foreign }), [403, 403, 403]);
  }
  assert.deepEqual(await statuses(url, { ...own, host: "example.com", origin: "http://example.com" }), [403, 403, 403]);
  assert.equal(hcc("search x").length, 0);
  assert.deepEqual(await statuses(url, own), [200, 200, 101]);
  const stranger = await visit(origin);
  await stranger.getByLabel("Token").waitFor();
  assert.doesNotMatch(await stranger.locator("body").innerText(), /repo/);
}

export async function only_an_admin_names_a_directory() {
  const url = new URL(open());
  url.hash = `token=${hcc("token create --scope agent --name guest").token}`;
  const page = await visit(url.href);
  await sees(page, "Nobody is here yet");
  assert.equal(await page.getByRole("button", { name: "Add project" }).count(), 0);
  mkdirSync("../other");
  const headers = { ...(await credentials(page)), "content-type": "application/json" };
  const post = async (method, body) =>
    (await fetch(new URL(`/api/call/${method}`, url), { method: "POST", headers, body: JSON.stringify(body) })).status;
  const other = resolve("../other");
  for (const method of ["Daemon/RegisterProject", "Mail/Send"]) {
    for (const call of [{ cwd: other }, { root: other }, { env_root: other }, ["", other]]) {
      assert.equal(await post(method, { call }), 403);
    }
    for (const body of [[{ cwd: other }], { call: {} }, {}]) assert.notEqual(await post(method, body), 200);
  }
  assert.equal(hcc("project list").length, 1);
}

export async function a_read_token_sees_no_terminal_and_no_content_and_ends_when_revoked() {
  hcc("peer start sh");
  git("worktree add -q -b side ../side");
  agent("ada").bash("echo SECRET-one > src/a.rs");
  const bo = agent("bo", "../side");
  bo.write("src/a.rs", "SECRET-two\n");
  bo.hook("PermissionRequest", { tool_name: "Bash", tool_input: { command: "deploy SECRET-three" } });
  hcc("lock acquire --peer a docs");
  const link = withToken(open(), "read");
  const page = await visit(link);
  const received = [];
  page.on("response", (response) => received.push(response.text().catch(() => "")));
  page.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => received.push(payload)));
  await page.getByRole("navigation").waitFor();
  await page.reload();
  await sees(panel(page, "Needs you"), "asks permission");
  const headers = { ...(await credentials(page)), "content-type": "application/json" };
  assert.deepEqual(await statuses(link, headers), [200, 403, 403]);
  const views = {
    "view=overview": "docs",
    "view=changes": "both changed",
    "view=agent&id=ada": "src/a.rs",
    "view=change&id=1": "Only an admin sees",
    "view=work&id=ada": "Only an admin sees",
    "view=timeline": "lock acquired",
  };
  for (const [address, text] of Object.entries(views)) {
    await goTo(page, address);
    await sees(page.getByRole("main"), text);
    const offered = await page.getByRole("button").allTextContents();
    assert.deepEqual(
      offered.filter((name) => !/^(Skip|Sign out|Filter|Previous|Next)/.test(name)),
      [],
      address,
    );
  }
  const all = (await Promise.all(received)).join();
  assert(all.includes("src/a.rs") && all.includes('"reason":"permission"') && !all.includes("SECRET"));
  const asked = {
    "Changes/ShowChange": { id: 1 },
    "Changes/DiffWork": {},
    "Changes/ListMergeConflicts": { diff: true },
    "Changes/UndoChanges": { ids: [1], dry_run: true },
    "Console/Commit": { tree: resolve(".") },
    "Terminals/TailTerminal": { terminal: "sh" },
  };
  for (const [method, fields] of Object.entries(asked)) {
    const body = JSON.stringify({ call: { project: "repo" }, ...fields });
    assert.equal((await fetch(new URL(`/api/call/${method}`, link), { method: "POST", headers, body })).status, 403);
  }
  hcc("token revoke guest");
  await sees(page, "is revoked");
}

const attachedClients = () => tmux("list-clients").split("\n").filter(Boolean).length;

async function withOpenTerminal(link) {
  hcc("peer start sh");
  const page = await visit(link);
  await openTerminals(page, "sh");
  assert.equal(attachedClients(), 1);
  return page;
}

export async function signing_out_in_one_tab_closes_the_shell_of_another() {
  const link = open();
  const first = await withOpenTerminal(link);
  const earlier = await credentials(first);
  const second = await openTab(first.context(), link);
  await press(second, "Sign out");
  for (const page of [first, second]) await page.getByLabel("Token").waitFor();
  await eventually("no terminal is attached", () => attachedClients() === 0);
  assert.deepEqual(await statuses(link, earlier), [401, 401, 401]);
}

export async function a_read_tokens_link_closes_an_admins_shell() {
  const link = open();
  const page = await withOpenTerminal(link);
  const earlier = await credentials(page);
  await page.goto(withToken(link, "read"));
  await sees(page, "read only");
  await eventually("no terminal is attached", () => attachedClients() === 0);
  assert.deepEqual(await statuses(link, earlier), [401, 401, 401]);
}

export async function running_web_again_says_why_everybody_is_signed_out() {
  const link = new URL(open());
  const page = await visit(link.href);
  await panel(page, "Agents").waitFor();
  const again = spawnSync("hccctl", ["web", "--port", link.port], { encoding: "utf8" });
  assert.match(again.stderr, /everybody is signed out/);
  await sees(page, "`hccctl web` was run again");
  await fill(page, "Token", link.href);
  await press(page, "Sign in");
  await sees(page, "from an earlier run");
  await page.goto(again.stdout.trim());
  await panel(page, "Agents").waitFor();
  assert(!page.url().includes("token"));
}

export async function it_works_over_tls() {
  hcc("peer start sh");
  const link = open("--tls");
  const page = await visitByKeyboard(link);
  await openTerminals(page, "sh");
  await type(page, "sh", "echo safe-$((6*7))");
  await sees(page.locator(".xterm"), "safe-42");
  assert((await page.context().cookies())[0].secure);
  await press(page, "Sign out");
  await fill(page, "Token", link);
  await press(page, "Sign in");
  await button(page, "Sign out").waitFor();
}
