// Saves a picture of each view at two sizes in both themes, in the folder that is named.

import { browser, LAPTOP, PHONE, visit } from "./browser.js";
import { fillDemo, show } from "./demo.js";
import { open, stopStarted } from "./world.js";

try {
  const views = await fillDemo();
  const link = open();
  for (const colorScheme of ["light", "dark"]) {
    for (const [size, viewport] of Object.entries({ laptop: LAPTOP, phone: PHONE })) {
      const page = await visit(link, { colorScheme, viewport });
      for (const [name, view] of Object.entries(views)) {
        await show(page, view);
        const fullPage = (await page.getByRole("dialog").count()) === 0;
        await page.screenshot({ path: `${process.argv[2]}/${name}-${size}-${colorScheme}.png`, fullPage });
      }
      await page.close();
    }
  }
} finally {
  stopStarted();
  await browser.close();
}
