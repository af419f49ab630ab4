// scripts/bench-page runs this: bench.mjs FOLDER [WINDOWS]

import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";

import { PROFILER, Visit, startBrowser, startServer } from "./driver.mjs";
import { PERIOD_NS, addWindow, pprof, seeded } from "./windows.mjs";

const [folder, windows = "8640"] = process.argv.slice(2);
const store = `${folder}/store`;
const STACKS = 2000;
const [ALL_STACKS, FUNCTIONS, PROCESSES] = [200_000, 20_000, 40];
/** They repeat after two hours, which saves time here and none in the profiler: it indexes ten minutes at a time. */
const DIFFERENT_WINDOWS = 720;
const RUNS = 5;

const random = seeded(1);
/** Low numbers come up far more often than high ones. */
const skewed = (/** @type {number} */ limit) => Math.floor(limit ** random()) - 1;

/** Each branches off an earlier one. */
function makeStacks() {
  const frame = () => `service::module_${Math.floor(random() * FUNCTIONS)}::Handler::run`;
  const stacks = Array.from({ length: PROCESSES }, (_, at) => ({
    stack: ["_start", "main", ...Array.from({ length: 18 }, frame)],
    labels: { host: "bench", comm: `service-${at}`, exe: `service-${at}`, pid: `${1000 + at}`, thread: "worker" },
  }));
  while (stacks.length < ALL_STACKS) {
    const { stack, labels } = stacks[Math.floor(random() * stacks.length)];
    const kept = stack.slice(0, Math.min(40, stack.length - Math.floor(random() * 4)));
    stacks.push({ stack: kept.concat(Array.from({ length: 1 + Math.floor(random() * 5) }, frame)), labels });
  }
  return stacks;
}

function makeStore() {
  const stacks = makeStacks();
  const profiles = Array.from({ length: Math.min(DIFFERENT_WINDOWS, Number(windows)) }, () => {
    const counts = new Map();
    while (counts.size < STACKS) {
      const stack = stacks[skewed(ALL_STACKS)];
      counts.set(stack, (counts.get(stack) ?? 0) + 1);
    }
    return pprof([...counts].map(([it, count]) => ({ ...it, count, ns: count * PERIOD_NS + Math.floor(random() * 1e5) })));
  });
  for (let window = 0; window < Number(windows); window++) {
    addWindow(store, Date.UTC(2024, 0, 1) + window * 10_000, profiles[window % profiles.length]);
  }
  const samples = stacks.slice(0, 33_500).map((it) => ({ ...it, count: 1 + skewed(100) }));
  writeFileSync(`${folder}/wide.pb.gz`, pprof(samples));
}

/** @type {(label: string, ...figures: string[]) => void} */
const report = (label, ...figures) => console.log(label.padEnd(46), figures.join(", "));
const median = (/** @type {number[]} */ values) => values.sort((a, b) => a - b)[values.length >> 1];
const seconds = (/** @type {number} */ ms) => `${(ms / 1000).toFixed(2)} s`;

/** @type {(label: string, ...command: string[]) => void} */
function timeCommand(label, ...command) {
  const { status, stderr } = spawnSync("time", ["-f", "%e %U %S %M", ...command], { stdio: ["ignore", "ignore", "pipe"] });
  if (status !== 0) throw new Error(`${label}: ${stderr}`);
  const [wall, user, system, kilobytes] = String(stderr).trim().split(/\s+/).slice(-4).map(Number);
  report(label, `${wall} s`, `CPU ${(user + system).toFixed(2)} s`, `${Math.round(kilobytes / 1000)} MB`);
}

/**
 * From the page's first request until it is painted, with a fresh server each time.
 * @param {import("playwright-core").Browser} browser
 * @param {string} label
 * @param {string} view
 */
async function timePage(browser, label, view) {
  /** @type {number[][]} */
  const [walls, cpus, peaks] = [[], [], []];
  for (let run = 0; run < RUNS; run++) {
    const { url, child, stop } = await startServer("serve", store, "--listen", "0");
    const visit = await Visit.open(browser, url + view);
    walls.push(Number(await (await visit.page.waitForFunction(() => performance.getEntriesByName("drawn")[0]?.startTime)).jsonValue()));
    const [status, stat] = ["status", "stat"].map((name) => readFileSync(`/proc/${child.pid}/${name}`, "utf8"));
    cpus.push(10 * stat.split(" ").slice(13, 15).reduce((sum, ticks) => sum + Number(ticks), 0));
    peaks.push(Number(/VmHWM:\s*(\d+)/.exec(status)?.[1]) / 1000);
    if (!(await visit.functions()).length) throw new Error(await visit.text("#messages"));
    await visit.close();
    await stop();
  }
  report(label, seconds(median(walls)), `server CPU ${seconds(median(cpus))}`, `${Math.round(Math.max(...peaks))} MB`);
}

/** @param {import("playwright-core").Browser} browser */
async function timeZoom(browser) {
  const { url, stop } = await startServer("serve", `${folder}/wide.pb.gz`, "--listen", "0");
  const nodes = (await (await fetch(`${url}api/graph`)).json()).own.length;
  const visit = await Visit.open(browser, url);
  const times = await visit.page.evaluate(async () => {
    const flame = /** @type {HTMLElement} */ (document.getElementById("flame"));
    const found = [];
    const { left, top, width } = flame.getBoundingClientRect();
    for (let click = 0; click < 40; click++) {
      const [start, row] = [performance.now(), click % 2 ? 0 : 1 + (click % 7)];
      flame.dispatchEvent(new MouseEvent("click", { clientX: left + (width * click) / 45, clientY: top + 20 * row + 10 }));
      await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
      found.push(performance.now() - start);
    }
    return found;
  });
  report(`Zoom in or out, ${nodes} nodes`, `${Math.round(median(times))} ms`, `slowest ${Math.round(Math.max(...times))} ms`);
  await visit.close();
  await stop();
}

if (!existsSync(`${folder}/wide.pb.gz`)) makeStore();
const hours = readdirSync(store).filter((name) => name.includes("T")).sort();
const files = hours.flatMap((hour) => readdirSync(`${store}/${hour}`).map((name) => `${store}/${hour}/${name}`));
const chosen = "main";
if (!process.env.KEEP_INDEX) files.filter((path) => path.endsWith(".index")).forEach((path) => rmSync(path));
timeCommand("history, building the index", PROFILER, "history", store, "--function", chosen);
timeCommand("history", PROFILER, "history", store, "--function", chosen);
const size = (/** @type {string} */ ending) => execFileSync("sh", ["-c", `cat "$0"/*/*${ending} | wc -c`, store]);
report("Windows and index", ...[".pb.gz", ".index"].map((ending) => `${Math.round(Number(size(ending)) / 1e6)} MB`));
const browser = await startBrowser();
await timePage(browser, "Page, last hour", "");
await timePage(browser, "Page, whole day", "#last=all");
await timePage(browser, "Page, whole day with a function's history", `#last=all&kind=n&binary=app&function=${chosen}`);
await timeZoom(browser);
await browser.close();
const lastHour = files.filter((path) => path.endsWith(".pb.gz")).slice(-360);
execFileSync("go", ["tool", "-n", "pprof"]);
timeCommand("go tool pprof -top, last hour", "go", "tool", "pprof", "-top", "-symbolize=none", ...lastHour);
