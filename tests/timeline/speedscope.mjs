// speedscope.mjs FILE: opens the file in speedscope, and prints what that has read as folded stacks in microseconds.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { startBrowser } from "../page/browser/driver.mjs";

const browser = await startBrowser();
const page = await browser.newPage();
const warnings = [];
page.on("console", (message) => message.type() === "warning" && warnings.push(message.text()));
await page.goto(new URL("../../node_modules/speedscope/dist/release/index.html", import.meta.url).href);
await page.locator("input[type=file]").setInputFiles(process.argv[2]);
const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Export").click()]);
const { shared, profiles } = JSON.parse(readFileSync(await download.path(), "utf8"));
await browser.close();

// It warns of each span that it cannot match with its end.
assert.deepEqual(warnings.filter((text) => /frame|stack/i.test(text)), []);
for (const { name, events, unit } of profiles) {
  assert.equal(unit, "microseconds");
  const [open, times] = [[name], new Map()];
  let earlier = 0;
  for (const { type, frame, at } of events) {
    const stack = open.join(";");
    if (open.length > 1) times.set(stack, (times.get(stack) ?? 0) + at - earlier);
    earlier = at;
    if (type === "O") open.push(shared.frames[frame].name);
    else open.pop();
  }
  for (const [stack, time] of times) if (time >= 0.5) console.log(`${stack} ${Math.round(time)}`);
}
