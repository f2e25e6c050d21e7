// Chromium, and the hccctl of a scratch home.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

assert(process.env.HCC_HOME, "run this through tests/run.sh, which gives it a scratch home");

export const hcc = (line, ...more) =>
  JSON.parse(execFileSync("hccctl", ["--json", ...line.split(" "), ...more], { stdio: "pipe" })).data;

export async function eventually(what, holds) {
  for (const end = Date.now() + 60_000; !(await holds()); await new Promise((go) => setTimeout(go, 20))) {
    assert(Date.now() < end, `never happened: ${what}`);
  }
}

export const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});

/** Script errors, breaches of the content security policy, and requests to other hosts. */
export const faults = [];

export async function visit(url, options = {}) {
  const page = await (await browser.newContext({ ignoreHTTPSErrors: true, ...options })).newPage();
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (said) => /Content Security|Trusted/.test(said.text()) && faults.push(said.text()));
  page.on("request", (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
  await page.goto(url);
  return page;
}

export const panel = (page, name) => page.getByRole("region", { name, exact: true });
export const press = (within, name) => within.getByRole("button", { name, exact: true }).first().click();
export const go = (page, name) => page.getByRole("link", { name }).click();
export const sees = (within, text) => within.getByText(text).first().waitFor();

/** Fills in the open dialog, and waits until it has gone. */
export async function submit(page, fields, verb) {
  const button = page.getByRole("dialog").getByRole("button", { name: verb, exact: true });
  await button.waitFor();
  for (const [label, value] of Object.entries(fields))
    await page.getByRole("dialog").getByLabel(label).first().fill(value);
  await button.click();
  await button.waitFor({ state: "detached" });
}
