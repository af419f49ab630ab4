// The source view, from a server and from a saved page.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";

import { Visit, fileUrl, profiler, startBrowser, startServer, test } from "./driver.mjs";
import { pprof, sample } from "./windows.mjs";

const browser = await startBrowser();

// In these profiles, a function is sampled on line 10 plus the length of its name.
const HOT = 'hot(); // <img src=x onerror="alert(1)">';
mkdirSync("src", { mode: 0o755 });
writeFileSync("src/app.c", Array.from({ length: 30 }, (_, at) => (at === 14 ? HOT : `line ${at + 1}`)).join("\r\n"), { mode: 0o644 });
const samples = [sample("web", "api", "main;parse", 100), sample("web", "api", "main;parse;io", 200), sample("web", "db", "parse", 100)];
writeFileSync("a.pb.gz", pprof(samples));

/** @param {Visit} visit */
async function openSource(visit) {
  await visit.click("#functions tbody tr:has-text('parse') button");
  await visit.click(".show-source");
  return visit.text(".source .hottest");
}

await test("a server puts the source beside each line's time, and Escape closes only that", async () => {
  const server = await startServer("serve", "a.pb.gz", "--source-dir", "src", "--listen", "0");
  const visit = await Visit.open(browser, server.url);
  assert.equal(await openSource(visit), `2.00 s50.0% 4.00 s100.0% 15 ${HOT}`);
  await visit.press("Escape");
  assert.deepEqual([await visit.page.isVisible(".source"), await visit.page.isVisible("#details")], [false, true]);
  await visit.close();
  await server.stop();
});

await test("a saved page has the times that a filter leaves, and takes the source from its reader", async () => {
  profiler("convert", "a.pb.gz", "-o", "a.html");
  const visit = await Visit.open(browser, `${fileUrl("a.html")}#where=comm%3Dapi`);
  assert.equal(await openSource(visit), "1.00 s33.3% 3.00 s100.0% 15");
  await visit.page.locator(".source input").setInputFiles("src/app.c");
  assert.equal(await visit.text(".source .hottest:has-text('hot')"), `1.00 s33.3% 3.00 s100.0% 15 ${HOT}`);
  await visit.close();
});

await browser.close();
