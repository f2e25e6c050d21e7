// Runs the case that its argument names. `tests/e2e/console.rs` sets up each one's home.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmdirSync } from "node:fs";
import { request } from "node:http";
import { resolve } from "node:path";
import { browser, eventually, faults, go, hcc, panel, press, sees, submit, visit } from "./harness.js";

const open = () => hcc("web --port 0").url;
const tmux = (...args) =>
  execFileSync("tmux", ["-S", `${process.env.HCC_HOME}/tmux.sock`, ...args], { encoding: "utf8" });

async function type(page, line) {
  await sees(panel(page, "Terminal"), /^connected/);
  await page.locator(".xterm").click();
  await page.keyboard.insertText(line);
  await page.keyboard.press("Enter");
}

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
  await panel(page, "Peers").waitFor();
  const [cookie] = await page.context().cookies();
  assert.deepEqual([cookie.httpOnly, cookie.sameSite], [true, "Strict"]);
  const proof = await page.evaluate(() => localStorage.proof);
  return { cookie: `${cookie.name}=${cookie.value}`, "x-hcc-proof": proof, origin: new URL(page.url()).origin };
}

const cases = {
  async changes_appear_and_actions_arrive() {
    const page = await visit(open());
    await sees(page, "Nobody is here yet");
    assert(!page.url().includes("token"));
    assert.deepEqual(hcc("peers"), [], "looking makes nobody a peer");
    page.on("load", () => faults.push("it reloaded"));
    hcc("lock acquire --peer ada --resource docs src");
    await sees(panel(page, "Locks"), "src");
    hcc("join --peer human");
    hcc("msg send --from ada --to human --body", "may I merge?");
    await sees(panel(page, "Needs you"), "may I merge?");
    await press(panel(page, "Needs you"), "Open");
    await submit(page, { "Reply to ada": "go ahead" }, "Reply");

    await press(panel(page, "Locks").getByRole("listitem").filter({ hasText: "docs" }), "Release");
    await submit(page, { Reason: "unused" }, "Release");
    await press(panel(page, "Locks").getByRole("listitem").filter({ hasText: "src" }), "Take over");
    await submit(page, { Reason: "urgent" }, "Take over");
    assert.deepEqual(
      hcc("lock list").map((lock) => [lock.resource, lock.owner]),
      [["src", "human"]],
    );

    await go(page, "Tasks");
    await page.getByRole("button", { name: "New task" }).press("Enter");
    await submit(page, { Title: "Port the lexer", "Dispatch to": "ada" }, "Create");
    hcc("task create --peer ada --after 1 --title later");
    await sees(panel(page, "Pending"), "waits for #1");
    await press(page, "#2 later");
    await submit(page, { "Dispatch to": "ada" }, "Dispatch");
    await go(page, "Mail");
    await press(page, "New message");
    await submit(page, { Message: "to everyone" }, "Send");
    const inbox = hcc("msg inbox --peer ada")
      .map((mail) => mail.body)
      .join("\n");
    assert.match(inbox, /go ahead.*unused.*urgent.*Port the lexer.*later.*to everyone/s);
    await go(page, "Timeline");
    await sees(page, "lock takeover");

    await go(page, "Node");
    await press(page, "Clean up");
    await page.getByLabel("Also finished").check();
    await submit(page, { "Older than": "0" }, "Preview");
    const events = () => hcc("event tail --limit 1000").length;
    const before = events();
    assert(before > 10);
    await submit(page, {}, "Delete");
    assert(events() < before);
  },

  async a_terminal_works_and_outlasts_a_restart() {
    const link = new URL(open());
    const page = await visit(link.href);
    await press(page, "Start agent");
    await submit(page, { Name: "sh" }, "Start");
    await type(page, "seq 500; echo 你好-$((6*7))");
    await sees(page.locator(".xterm"), "-42");
    assert.match(await page.locator(".xterm-rows").textContent(), /你好-42/);
    assert.match(hcc("peer tail sh").text, /^你好-42$/m);
    await page.setViewportSize({ width: 800, height: 700 });
    await eventually("the pane is narrower", () => Number(tmux("display", "-p", "#{pane_width}")) < 110);
    await page.locator(".xterm").hover();
    await eventually("it scrolls back", async () => {
      await page.mouse.wheel(0, -500);
      return Number(tmux("display", "-p", "#{scroll_position}")) > 0;
    });
    tmux("send-keys", "-X", "cancel");

    hcc("down");
    await sees(page, "Disconnected, so");
    const again = hcc(`web --port ${link.port}`).url;
    await page.getByLabel("Token").fill(new URLSearchParams(link.hash.slice(1)).get("token"));
    await press(page, "Sign in");
    await sees(page, "from an earlier run");
    await page.goto(again);
    await type(page, "echo again-$((6*7))");
    await sees(page.locator(".xterm"), "again-42");
    await press(page, "Stop");
    await submit(page, {}, "Stop");
    await sees(panel(page, "Terminal"), "ended");
    hcc("web --stop");
    await assert.rejects(fetch(link));
  },

  async markup_is_text() {
    const markup = "<img src=x onerror=alert(1)>";
    mkdirSync(`../${markup}`);
    process.chdir(`../${markup}`);
    const project = hcc("init").id;
    hcc("join --peer a --kind", markup, "--branch", markup);
    hcc("lock acquire --peer a --resource", markup, "--reason", markup);
    hcc("task create --peer a --title", markup, "--body", markup);
    hcc("join --peer human");
    hcc("msg send --from a --to human --body", markup);
    hcc("handoff create --peer a --summary", markup, "--changed-files", markup);
    const page = await visit(open());
    await panel(page, "Peers").waitFor();
    await page.getByLabel("Project").selectOption(project);
    const shown = {
      Overview: ["Needs you", "Peers", "Locks"],
      Mail: ["Mail", "Handoffs"],
      Timeline: ["Timeline"],
      Node: ["Project"],
      Tasks: ["Pending"],
    };
    await sees(panel(page, "Locks"), markup);
    for (const [view, panels] of Object.entries(shown)) {
      await go(page, view);
      for (const name of panels) await sees(panel(page, name), markup);
      assert.equal(await page.locator("img").count(), 0);
    }
    await press(page, `#1 ${markup}`);
    await sees(page.getByRole("dialog"), markup);
    assert.equal(await page.locator("img").count(), 0);
  },

  async strangers_are_refused() {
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
    assert.deepEqual(
      await statuses(url, { ...own, host: "example.com", origin: "http://example.com" }),
      [403, 403, 403],
    );
    assert.equal(hcc("search x").length, 0);
    assert.deepEqual(await statuses(url, own), [200, 200, 101]);
    const stranger = await visit(origin);
    await stranger.getByLabel("Token").waitFor();
    assert.doesNotMatch(await stranger.locator("body").innerText(), /repo/);
  },

  async a_read_token_sees_no_terminal_and_ends_when_revoked() {
    hcc("peer start sh");
    hcc("lock acquire --peer a --resource src");
    const url = new URL(open());
    url.hash = `token=${hcc("token create --scope read --name guest").token}`;
    const page = await visit(url.href);
    await sees(panel(page, "Locks"), "src");
    assert.deepEqual(await page.getByRole("button").allTextContents(), ["Sign out"]);
    assert.deepEqual(await statuses(url, await credentials(page)), [200, 403, 403]);
    hcc("token revoke guest");
    await page.getByLabel("Token").waitFor();
  },

  async a_flood_holds_up_nothing() {
    hcc("peer start sh");
    const status = `/proc/${hcc("up").pid}/status`;
    const memory = () => Number(readFileSync(status, "utf8").match(/RssAnon:\s*(\d+)/)[1]) / 1024;
    const page = await visit(open());
    let received = 0;
    page.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => (received += payload.length)));
    await press(page, "Terminal");
    await type(page, "timeout 100 base64 /dev/urandom");
    await eventually("it floods", () => received > 100_000);
    const before = memory();
    await eventually("it goes on", () => hcc("lock acquire --peer a --resource src") && received > 1_000_000);
    // The browser's connection is not read while this process blocks, so output has nowhere to go.
    for (let count = 0; count < 50; count++) hcc(`lock acquire --peer a --resource f${count}`);
    assert(memory() < before + 8, `${before} MiB, then ${memory()}`);
    await page.keyboard.press("Control+C");
    await type(page, "echo calm-$((6*7))");
    await sees(page.locator(".xterm"), "calm-42");
  },

  async it_works_over_tls() {
    hcc("peer start sh");
    const link = hcc("web --port 0 --tls").url;
    const page = await visit(link);
    await press(page, "Terminal");
    await type(page, "echo safe-$((6*7))");
    await sees(page.locator(".xterm"), "safe-42");
    assert((await page.context().cookies())[0].secure);
    await press(page, "Sign out");
    await page.getByLabel("Token").waitFor();
    assert(await page.locator(".xterm").isHidden());
    await page.getByLabel("Token").fill(link);
    await press(page, "Sign in");
    await page.getByRole("button", { name: "Sign out" }).waitFor();
  },

  async a_project_is_shown_although_its_first_root_is_missing() {
    for (const folder of ["a-gone", "b-here"]) mkdirSync(`../${folder}`);
    hcc("init --root ../a-gone");
    hcc("project link a-gone --root ../b-here");
    hcc("lock acquire --peer a --root ../b-here --resource port:1");
    rmdirSync("../a-gone");
    const page = await visit(hcc("web --port 0 --root ../b-here").url);
    await sees(panel(page, "Locks"), "port:1");
  },

  async the_picker_names_the_project_that_is_shown() {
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
  },

  async only_an_admin_names_a_directory() {
    const url = new URL(open());
    url.hash = `token=${hcc("token create --scope agent --name guest").token}`;
    const page = await visit(url.href);
    await sees(page, "Nobody is here yet");
    assert.equal(await page.getByRole("button", { name: "Add project" }).count(), 0);
    mkdirSync("../other");
    const headers = { ...(await credentials(page)), "content-type": "application/json" };
    const post = async (method, body) =>
      (await fetch(new URL(`/api/call/${method}`, url), { method: "POST", headers, body: JSON.stringify(body) }))
        .status;
    const other = resolve("../other");
    for (const method of ["Daemon/RegisterProject", "Mail/Send"]) {
      for (const call of [{ cwd: other }, { root: other }, { env_root: other }, ["", other]]) {
        assert.equal(await post(method, { call }), 403);
      }
      for (const body of [[{ cwd: other }], { call: {} }, {}]) assert.notEqual(await post(method, body), 200);
    }
    assert.equal(hcc("project list").length, 1);
  },

  async the_first_visit_leads_to_a_project() {
    const page = await visit(open(), { viewport: { width: 360, height: 700 } });
    await sees(page, "No project yet");
    await press(page, "Add project");
    await page.getByLabel("Directory").fill("/not/there");
    await press(page, "Add");
    await sees(page.getByRole("dialog"), "No such file");
    await submit(page, { Directory: resolve(".") }, "Add");
    await sees(page, "Nobody is here yet");
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  },

  async the_partner_and_its_conflicts_show() {
    const page = await visit(open());
    await sees(panel(page, "Peers"), hcc("sync status").partner);
    await go(page, "Node");
    await sees(panel(page, "Partner"), /^connected/);
    await sees(panel(page, "Conflicts"), "lost-value");
  },

  async a_large_project_loads_a_bounded_amount() {
    const page = await visit(open());
    const lists = { Overview: "Locks", Tasks: "Done", Mail: "Mail", Timeline: "Timeline" };
    for (const [view, name] of Object.entries(lists)) {
      await go(page, view);
      const first = panel(page, name).getByRole("listitem").first();
      await first.waitFor();
      await press(panel(page, name), "Next");
      await press(panel(page, name), "Previous");
      assert((await page.locator("*").count()) < 2000, view);
    }
    const sizes = await page.evaluate(() => performance.getEntriesByType("resource").map((it) => it.decodedBodySize));
    assert(Math.max(...sizes) > 5000 && Math.max(...sizes) < 50_000, String(sizes));
    await go(page, "Mail");
    hcc("msg send --from p1 --to p2 --body newest");
    await sees(page, "newest");
  },
};

try {
  await cases[process.argv[2]]();
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}
