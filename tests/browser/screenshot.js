// Usage: node screenshot.js REPORT.html OUT.png
// Takes the picture of a report that the docs show.
import { pathToFileURL } from "node:url";
import { withPage } from "./browser.js";

const [report, picture] = process.argv.slice(2);
await withPage(
  async (page) => {
    page.on("pageerror", (error) => console.error(error));
    await page.goto(pathToFileURL(report).href);
    await page.screenshot({ path: picture });
  },
  { viewport: { width: 1360, height: 900 } },
);
