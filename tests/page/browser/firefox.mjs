// The main path in Firefox: from the timeline to the function that changed, and a saved page.

import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync } from "node:fs";
import { setTimeout } from "node:timers/promises";

import { Visit, fileUrl, profiler, startFirefox, startServer } from "./driver.mjs";
import { NOON, addWindow, pprof, sample } from "./windows.mjs";

/**
 * The driver hears nothing of Firefox's downloads, so this waits for the file. It is empty until it is whole.
 * @param {Visit} from
 * @param {string} format
 * @param {string} path
 */
async function download(from, format, path) {
  await from.click("#download");
  await from.click(`#download-${format}`);
  for (const start = Date.now(); !existsSync(path) || !statSync(path).size; await setTimeout(20)) {
    assert.ok(Date.now() - start < 30_000, `${path} never came`);
  }
  return path;
}

for (let at = 0; at < 8; at++) {
  const samples = [sample("web", "api", "main;serve;parse", 300), sample("web", "db", "main;query", 100)];
  addWindow("store", NOON + at * 10_000, pprof(at < 6 ? samples : [...samples, sample("web", "api", "main;serve;compress", 500)]));
}
profiler("merge", "store", "-o", "sum.html");
const [browser, server] = await Promise.all([startFirefox(), startServer("serve", "store", "--listen", "0")]);

const visit = await Visit.open(browser, server.url);
assert.match(await visit.text("#summary"), /^42\.0 s of CPU 0\.53 cores/);
await visit.drag(0.5, 0.99);
assert.match(await visit.text("#summary"), /^26\.0 s of CPU/);
assert.equal(await visit.search("comp"), "38.5% · 10.0 s in 1 function");
await visit.press("Escape", "Escape", "c");
assert.equal(await visit.text("#suspect"), "Stands out compress +10.0 s");
await visit.click("#suspect button");
assert.match(await visit.text("#details .callers"), /^serve 10\.0 s \+10\.0 s$/);
assert.equal(await visit.text("#history"), "compress total 10.0 s self 10.0 s");
await visit.press("c", "i", "g", "ArrowDown");
assert.match(await visit.text("#tip"), /^compress .* Self 10\.0 s 55\.6%$/);
await visit.close();

const saved = await Visit.open(browser, fileUrl("sum.html"));
await saved.click('#legend [title*="comm=api"]');
await saved.clickBox(0.9, 4);
assert.match(await saved.text("#details"), /^compress .* Total 10\.0 s 29\.4%/);
assert.equal(readFileSync(await download(saved, "folded", "profile.folded"), "utf8"), "api;main;serve;compress 1000\n");
assert.equal(profiler("convert", await download(saved, "pprof", "profile.pb.gz"), "-o", "-"), "api;main;serve;compress 1000\n");
await saved.close();
await Promise.all([browser.close(), server.stop()]);
