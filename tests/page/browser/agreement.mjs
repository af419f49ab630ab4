// On random profiles, every view gives each function the self and total time that `go tool pprof` gives it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";

import { Visit, fileUrl, profiler, startBrowser, startServer } from "./driver.mjs";
import { NOON, PERIOD_NS, addWindow, pprof, sample, seeded } from "./windows.mjs";

/** @typedef {Record<string, number[]>} Times Self and total nanoseconds, by function. */

const SEEDS = [11, 2024, 31_337];
const FRAMES = ["a", "b", "c", "d", "e", "lib_f@libx.so", "lib_g@libx.so", "jit_h@[jit]", "sys_i@[kernel.kallsyms]"];
const PROCESSES = ["p", "q"];

/**
 * Few names make stacks that overlap and recur. All of them together take under 10 s, which the page shows exactly.
 * @param {() => number} random
 */
function randomSamples(random) {
  const any = (/** @type {string[]} */ list) => list[Math.floor(random() * list.length)];
  const stack = () => Array.from({ length: 1 + Math.floor(random() * 7) }, () => any(FRAMES)).join(";");
  return Array.from({ length: 20 }, () => sample("web", any(PROCESSES), stack(), 1 + Math.floor(random() * 15)));
}

/** @param {string} text As in `1.20 s` or `30.0 ms`. */
function nanoseconds(text) {
  const [, figure = 0, unit] = /([\d.]+) (m?s)(?![a-z])/.exec(text) ?? [];
  return Math.round(Number(figure) * (unit === "s" ? 1000 : 1)) * 1e6;
}

/** @type {(rows: [string, number, number][]) => Times} */
const timesOf = (rows) => Object.fromEntries(rows.filter(([name]) => ![...PROCESSES, "all"].includes(name)).map(([name, ...times]) => [name, times]));

/** @param {[string[], number][]} stacks Root first, each with its self time. */
function ofStacks(stacks) {
  const sum = (/** @type {(stack: string[]) => boolean} */ isIn) => stacks.reduce((all, [stack, time]) => all + (isIn(stack) ? time : 0), 0);
  const names = [...new Set(stacks.flatMap(([stack]) => stack))];
  return timesOf(names.map((name) => [name, sum((stack) => stack.at(-1) === name), sum((stack) => stack.includes(name))]));
}

/** @param {string[]} paths */
function ofPprof(...paths) {
  const top = execFileSync("go", ["tool", "pprof", "-top", "-unit=ns", "-nodefraction=0", "-symbolize=none", ...paths], { stdio: "pipe" });
  const rows = String(top).split("cum%\n")[1].trim().split("\n").map((line) => line.trim().split(/\s+/));
  return timesOf(rows.map((words) => [words[5], parseInt(words[0]), parseInt(words[3])]));
}

/** @param {string} path */
function ofFolded(path) {
  const lines = readFileSync(path, "utf8").trim().split("\n").map((line) => line.replaceAll("_[k]", "").split(" "));
  return ofStacks(lines.map(([stack, count]) => [stack.split(";"), Number(count) * PERIOD_NS]));
}

/**
 * Goes by what a reader sees: each box's place, and the time in its title.
 * @param {string} path
 */
function ofSvg(path) {
  const found = readFileSync(path, "utf8").matchAll(/<title>(\w+) \(([^)]*)\)[^<]*<\/title><rect x="([\d.]+)" y="(\d+)" width="([\d.]+)"/g);
  const boxes = [...found].map(([, name, figures, x, y, width]) => ({ name, total: nanoseconds(figures), x: +x, y: +y, width: +width }));
  const above = boxes.map((box) => boxes.filter((it) => it.y < box.y && it.x <= box.x + box.width / 2 && box.x + box.width / 2 <= it.x + it.width));
  const inChildren = (/** @type {typeof boxes[0]} */ box) => boxes.reduce((sum, it, at) => sum + (above[at].at(-1) === box ? it.total : 0), 0);
  return ofStacks(boxes.map((box, at) => [[...above[at], box].map((it) => it.name), box.total - inChildren(box)]));
}

/** @param {Visit} visit */
async function ofTable(visit) {
  const rows = (await visit.page.locator("#functions tbody tr").allInnerTexts()).map((row) => row.split("\t"));
  return timesOf(rows.map(([name, own, total]) => [name.trim(), nanoseconds(own), nanoseconds(total)]));
}

/**
 * @param {string} url
 * @returns {Promise<Record<string, Times>>}
 */
async function ofQueries(url) {
  const ask = async (/** @type {string} */ path) => (await fetch(`${url}api/${path}`)).json();
  const graph = await ask("graph");
  /** @type {string[][]} */
  const symbols = graph.tree.symbols;
  const ofEach = async (/** @type {string} */ path) => {
    const answers = await Promise.all(symbols.map(([kind, binary, name]) => ask(`${path}?${new URLSearchParams({ kind, binary, name })}`)));
    return timesOf(answers.flat().map(({ own, total }, at) => [symbols[at][2], own, total]));
  };
  const ofGraph = timesOf(symbols.map((symbol, at) => [symbol[2], graph.function_own[at], graph.function_total[at]]));
  return { graph: ofGraph, history: await ofEach("history"), neighbours: await ofEach("neighbours") };
}

const browser = await startBrowser();
for (const seed of SEEDS) {
  const [random, store] = [seeded(seed), `store-${seed}`];
  // Two windows share an index, and the third has its own.
  const windows = [0, 10, 600].map((second) => addWindow(store, NOON + second * 1000, pprof(randomSamples(random))));
  const expected = ofPprof(...windows);
  assert.equal(Object.keys(expected).length, FRAMES.length);

  profiler("merge", store, "-o", "sum.html", "-o", "sum.svg");
  /** @type {{function: string, self: number, total: number}[]} */
  const top = JSON.parse(profiler("top", store, "--format", "json")).rows;
  const server = await startServer("serve", store, "--listen", "0");
  /** @type {Record<string, Times>} */
  const views = { top: timesOf(top.map((row) => [row.function, row.self, row.total])), svg: ofSvg("sum.svg"), ...(await ofQueries(server.url)) };
  for (const [page, url] of [["served", server.url], ["saved", fileUrl("sum.html")]]) {
    const visit = await Visit.open(browser, url);
    views[`${page} table`] = await ofTable(visit);
    writeFileSync("download.pb.gz", readFileSync(await visit.download("pprof")));
    views[`${page} pprof`] = ofPprof("download.pb.gz");
    views[`${page} folded`] = ofFolded(await visit.download("folded"));
    views[`${page} svg`] = ofSvg(await visit.download("svg"));
    await visit.close();
  }
  await server.stop();
  for (const [view, times] of Object.entries(views)) assert.deepEqual(times, expected, `seed ${seed}: ${view}: ${JSON.stringify([times, expected])}`);
}
await browser.close();
