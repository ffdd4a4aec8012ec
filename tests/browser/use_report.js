// Usage: node use_report.js REPORT.html TEXT
// Opens a report, works its controls, and prints as JSON what the page showed after each step.
import { pathToFileURL } from "node:url";
import { withPage } from "./browser.js";

const [report, text] = process.argv.slice(2);

async function use(page) {
  const seen = { errors: [], requests: [] };
  page.on("pageerror", (error) => seen.errors.push(String(error)));
  page.on("request", (request) => seen.requests.push(request.url()));
  const look = async () => ({
    count: await page.textContent("#matches"),
    names: await page.locator("#nodes tbody td:nth-child(2) div").allTextContents(),
    lit: await page.locator("#graph g:not(.dimmed)").count(),
    chosen: await page.locator("#nodes tr.chosen td:nth-child(2) div").allTextContents(),
  });

  await page.goto(pathToFileURL(report).href);
  seen.opened = await look();
  seen.images = await page.locator("img").count();
  await page.fill("#search", text);
  seen.searched = await look();
  await page.fill("#search", "");
  await page.selectOption("#placement", "host");
  seen.on_host = await look();
  await page.locator("#problems li").first().click();
  seen.first_problem = await look();
  await page.locator("#graph g").first().click();
  seen.clicked = await look();
  return seen;
}

console.log(JSON.stringify(await withPage(use)));
