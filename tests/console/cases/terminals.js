// Starting agents, and typing into their terminals.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import {
  attempt,
  banner,
  button,
  dialog,
  go,
  goTo,
  openTab,
  openTerminals,
  panel,
  press,
  sees,
  submit,
  type,
  visit,
} from "../browser.js";
import { eventually, hcc, open, read, tmux } from "../world.js";

const screenOf = (peer) => hcc(`peer tail ${peer}`).text;
const isScrolledBack = () => Number(tmux("display", "-p", "#{scroll_position}")) > 0;

/** Puts a script on the PATH in the place of Claude Code. */
function standInForClaude(script) {
  mkdirSync("../bin", { recursive: true });
  writeFileSync("../bin/claude", `#!/bin/sh\n${script}\n`, { mode: 0o755 });
}

export async function a_terminal_works_and_outlasts_a_restart() {
  const link = new URL(open());
  const page = await visit(link.href);
  await press(page, "Start agent");
  await submit(page, { Name: "sh" }, "Start");
  await type(page, "sh", "echo 你好-$((6*7))");
  await sees(page.locator(".xterm"), "-42");
  assert.match(await page.locator(".xterm-rows").textContent(), /你好-42/);
  assert.match(screenOf("sh"), /^你好-42$/m);
  await page.setViewportSize({ width: 800, height: 700 });
  await eventually("the pane is narrower", () => Number(tmux("display", "-p", "#{pane_width}")) < 110);

  hcc("down");
  await sees(page, "Disconnected, so");
  const second = await openTab(page.context(), hcc(`web --port ${link.port}`).url);
  await panel(second, "Agents").waitFor();
  await type(page, "sh", "echo again-$((6*7))");
  await sees(page.locator(".xterm"), "again-42");
  await press(page, "Stop");
  await submit(page, {}, "Stop");
  assert.deepEqual(hcc("peer list"), []);
  hcc("web --stop");
  await assert.rejects(fetch(link));
}

export async function an_agent_that_fails_shows_its_last_screen_and_can_be_removed() {
  standInForClaude("echo 'no licence was found'; exit 1");
  const page = await visit(open());
  await press(page, "Start agent");
  await submit(page, { Name: "ada" }, "Start");
  await sees(panel(page, "Terminal of ada"), "no licence was found");
  await sees(panel(page, "Terminal of ada"), "It has exited with code 1");
  await goTo(page, "view=agent&id=ada");
  await sees(panel(page, "State"), "dead");
  await sees(panel(page, "Terminal of ada"), "no licence was found");
  await press(page, "Remove");
  await submit(page, {}, "Remove");
  assert.deepEqual(hcc("peer list"), []);
}

export async function the_heading_of_an_unnamed_agent_follows_its_peer() {
  const payload = `{"session_id": "abcdef12", "hook_event_name": "SessionStart", "cwd": "${resolve(".")}"}`;
  standInForClaude(`read go; echo '${payload}' | hccctl hook --provider claude > /dev/null; read end`);
  const page = await visit(open());
  await press(page, "Start agent");
  await submit(page, {}, "Start");
  await type(page, hcc("peer list")[0].peer_id, "go");
  await eventually("it has joined", () => hcc("peers").length === 1);
  await panel(page, `Terminal of ${hcc("peers")[0].id}`).waitFor();
}

export async function a_taken_name_and_the_name_human_are_refused_in_the_pages_words() {
  hcc("peer start sh");
  const page = await visit(open());
  await press(page, "Start agent");
  await attempt(page, { Name: "sh" }, "Start");
  await sees(dialog(page), "sh is running already; choose another name");
  assert.doesNotMatch(await dialog(page).innerText(), /--force/);
  await attempt(page, { Name: "human" }, "Start");
  await sees(dialog(page), "human is your own name");
  assert.equal(hcc("peer list").length, 1);
}

/** Opens the terminal `sh` with the page's clock stopped. It connects when `allow` is called. */
async function withConnectingTerminal() {
  hcc("peer start sh");
  const page = await visit(open());
  let allow;
  const allowed = new Promise((resolve) => {
    allow = resolve;
  });
  await page.routeWebSocket(/api\/terminal/, async (socket) => {
    await allowed;
    socket.connectToServer();
  });
  await page.clock.setFixedTime(Date.now());
  await page.reload();
  await go(page, "Terminals");
  await press(page, "sh");
  await page.locator(".xterm").click();
  return { page, allow };
}

export async function keys_that_have_waited_long_are_sent_only_on_request() {
  const { page, allow } = await withConnectingTerminal();
  await page.keyboard.type("echo late");
  await page.clock.setFixedTime(Date.now() + 60_000);
  allow();
  await button(page, "Send them").waitFor();
  await page.keyboard.type("-$((6*7))\n");
  await sees(page, "echo late-$((6*7))⏎");
  assert.doesNotMatch(screenOf("sh"), /late|6/);
  await press(page, "Send them");
  await eventually("the line has run", () => /^late-42$/m.test(screenOf("sh")));
}

export async function no_key_is_lost_while_connecting_scrolled_back_or_after_control_z() {
  const { page, allow } = await withConnectingTerminal();
  await page.keyboard.type("seq 500; echo early");
  await sees(page, "your keys have not been sent yet");
  allow();
  await page.keyboard.type("-$((6*7))\n");
  await sees(page.locator(".xterm"), "early-42");

  await page.locator(".xterm").hover();
  await eventually("it scrolls back", () => page.mouse.wheel(0, -500).then(isScrolledBack));
  await page.keyboard.type("echo quite-far-$((6*7))\n");
  await eventually("the line has run", () => /^quite-far-42$/m.test(screenOf("sh")));

  await page.keyboard.type("echo before");
  await page.keyboard.press("Control+Z");
  await page.keyboard.type("-after-$((6*7))\n");
  await eventually("the line has run", () => /^before-after-42$/m.test(screenOf("sh")));
}

export async function a_flood_holds_up_nothing() {
  hcc("peer start sh");
  const status = `/proc/${hcc("up").pid}/status`;
  const memory = () => Number(read(status).match(/RssAnon:\s*(\d+)/)[1]) / 1024;
  const page = await visit(open());
  let received = 0;
  page.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => (received += payload.length)));
  await openTerminals(page, "sh");
  await type(page, "sh", "timeout 100 base64 /dev/urandom");
  await eventually("it floods", () => received > 100_000);
  const before = memory();
  await eventually("it goes on", () => hcc("lock acquire --peer a --resource src") && received > 1_000_000);
  // The browser's connection is not read while this process blocks, so output has nowhere to go.
  for (let count = 0; count < 50; count++) hcc(`lock acquire --peer a --resource f${count}`);
  assert(memory() < before + 8, `${before} MiB, then ${memory()}`);
  await page.keyboard.press("Control+C");
  await type(page, "sh", "echo calm-$((6*7))");
  await sees(page.locator(".xterm"), "calm-42");
}

export async function on_a_phone_the_banner_shows_over_a_terminal_and_no_word_of_a_table_breaks() {
  hcc("peer start sh");
  const page = await visit(open(), { viewport: { width: 320, height: 480 } });
  await go(page, "Node");
  await press(page, "Clean up");
  await press(page, "Preview");
  await dialog(page).getByRole("table").waitFor();
  const linesOfEach = (cells) =>
    cells.map((cell) => {
      const text = new Range();
      text.selectNodeContents(cell);
      return text.getClientRects().length;
    });
  assert.deepEqual(new Set(await dialog(page).locator("th, td").evaluateAll(linesOfEach)), new Set([1]));
  await press(dialog(page), "Cancel");
  await openTerminals(page, "sh");
  hcc("down");
  await sees(banner(page), "Disconnected");
  await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
  assert.match(await page.evaluate(() => document.elementFromPoint(160, 20).textContent), /^Disconnected/);
}
