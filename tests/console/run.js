// Runs one case: `run.js FILE CASE`. `tests/e2e/console.rs` sets up each one's home.

import assert from "node:assert/strict";
import { browser, faults } from "./browser.js";
import { stopStarted } from "./world.js";

const [file, name] = process.argv.slice(2);
try {
  await (await import(`./cases/${file}.js`))[name]();
  assert.deepEqual(faults, []);
} catch (error) {
  for (const page of browser.contexts().flatMap((context) => context.pages())) {
    console.error(
      `${page.url()} shows:\n${(await page.locator("body").innerText()).replace(/\s+/g, " ").slice(0, 3000)}`,
      faults,
    );
  }
  throw error;
} finally {
  stopStarted();
  await browser.close();
}
