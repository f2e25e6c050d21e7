// Chromium, and a person's use of the page: by mouse, or by keyboard alone.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

const MOST_TABS = 400;

export const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});

/** Script errors, breaches of the content security policy, and requests to other hosts. */
export const faults = [];

export const LAPTOP = { width: 1280, height: 800 };
export const PHONE = { width: 375, height: 760 };

const withoutMouse = new WeakSet();

/** Opens `url` in a new tab of a browser. */
export async function openTab(context, url) {
  const page = await context.newPage();
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (said) => /Content Security|Trusted/.test(said.text()) && faults.push(said.text()));
  page.on("request", (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
  await page.goto(url);
  return page;
}

/** Opens `url` in a new browser. */
export const visit = async (url, options = {}) =>
  openTab(await browser.newContext({ ignoreHTTPSErrors: true, viewport: LAPTOP, ...options }), url);

/** Like `visit`, but the functions below then use only keys. */
export async function visitByKeyboard(url, options) {
  const page = await visit(url, options);
  withoutMouse.add(page);
  return page;
}

/** Presses Tab until `target` has the focus, and F6 where a terminal has it. */
async function tabTo(target) {
  const page = target.page();
  const where = (element) => {
    const focused = document.activeElement;
    if (focused === element) return "there";
    const isBehind = focused.compareDocumentPosition(element) & Node.DOCUMENT_POSITION_PRECEDING;
    return `${isBehind ? "Shift+" : ""}${focused.closest(".xterm") ? "F6" : "Tab"}`;
  };
  for (let presses = 0; presses < MOST_TABS; presses++) {
    const key = await target.evaluate(where);
    if (key === "there") return;
    await page.keyboard.press(key);
  }
  assert.fail(`the keyboard does not reach ${target}`);
}

/** Clicks on `target`, or goes to it and presses `key`. */
export async function use(target, key = "Enter") {
  if (!withoutMouse.has(target.page())) return target.click();
  await tabTo(target);
  if (key) await target.page().keyboard.press(key);
}

export async function fill(within, label, text) {
  const field = within.getByLabel(label).and(within.locator("input, textarea")).first();
  if (!withoutMouse.has(field.page())) return field.fill(text);
  await use(field, "Control+A");
  await field.page().keyboard.type(text);
}

export const panel = (page, name) => page.getByRole("region", { name, exact: true });
export const row = (within, hasText) => within.getByRole("listitem").filter({ hasText });
export const dialog = (page) => page.getByRole("dialog");
export const banner = (page) => page.locator(".banner");
export const notice = (page) => page.locator(".notice");
export const button = (within, name) => within.getByRole("button", { name, exact: true }).first();
export const press = (within, name) => use(button(within, name));
export const follow = (within, name) => use(within.getByRole("link", { name, exact: true }).first());
export const go = (page, name) => use(page.getByRole("navigation").getByRole("link", { name }));
export const sees = (within, text) => within.getByText(text).first().waitFor();
export const loses = (within, text) => within.getByText(text).first().waitFor({ state: "detached" });

/** Goes to an address within the project that is shown, such as `view=task&id=1`. */
export async function goTo(page, address) {
  await page.getByRole("navigation").waitFor();
  await page.goto(`${page.url().match(/.*project=[^&]*/)[0]}&${address}`);
}

/** Fills in the open dialog, and presses its button `verb`. */
export async function attempt(page, fields, verb) {
  await button(dialog(page), verb).waitFor();
  for (const [label, text] of Object.entries(fields)) await fill(dialog(page), label, text);
  await press(dialog(page), verb);
}

/** Like `attempt`, and waits until the dialog has closed. */
export async function submit(page, fields, verb) {
  await attempt(page, fields, verb);
  await dialog(page).waitFor({ state: "detached" });
}

/** Types a line into the terminal of `peer`, once that is connected. */
export async function type(page, peer, line) {
  const terminal = panel(page, `Terminal of ${peer}`);
  await sees(terminal, /^connected/);
  await use(terminal.locator(withoutMouse.has(page) ? "textarea" : ".xterm"), null);
  await page.keyboard.insertText(line);
  await page.keyboard.press("Enter");
}

/** Opens the terminals of `peers` side by side. */
export async function openTerminals(page, ...peers) {
  await go(page, "Terminals");
  for (const peer of peers) {
    await press(page, peer);
    await sees(panel(page, `Terminal of ${peer}`), /^connected/);
  }
}

/** Lets the daemon carry out the next action of `method`, and keeps its answer from the page. */
export function loseNextAnswer(page, method) {
  const dropping = async (route) => {
    await route.fetch({ headers: await route.request().allHeaders() });
    await route.abort();
  };
  return page.route(`**/${method}`, dropping, { times: 1 });
}
