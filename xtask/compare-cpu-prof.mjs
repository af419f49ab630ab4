// compare-cpu-prof.mjs CPUPROFILE STATS, with `go tool pprof -raw` of the same run as input.
// A function's share is of the samples whose innermost script function it is. V8 keeps no stack for the collector's
// time, and does not sample the writing of its profile at exit, so neither side counts those.
import { readFileSync } from "node:fs";
import { basename } from "node:path";

const [theirPath, statsPath] = process.argv.slice(2);

/** @type {Map<string, {name: string, counts: number[]}>} */
const functions = new Map();
const totals = [0, 0];

/** @param {number} side @param {string} name @param {string} file @param {number} line @param {number} samples */
function count(side, name, file, line, samples) {
  const place = `${basename(file)}:${line}`;
  const entry = functions.get(place) ?? { name: `${name.split(" ")[0].replace("<anonymous", "")} (${place})`, counts: [0, 0] };
  entry.counts[side] += samples;
  totals[side] += samples;
  functions.set(place, entry);
}

/** @param {string} raw */
function countOurs(raw) {
  const v8 = raw.match(/^(\d+): \S+ \[v8\]/m)?.[1];
  const found = raw.matchAll(/^ *(\d+): 0x\w+ M=(\d+) (.*) (\S*):\d+:\d+ s=(\d+)/gm);
  const locations = new Map([...found].map(([, id, mapping, name, file, line]) => [id, { mapping, name, file, line }]));
  for (const [, samples, ids] of raw.matchAll(/^ +(\d+) +\d+: ([\d ]+)$/gm)) {
    const stack = ids.split(" ").flatMap((id) => locations.get(id) ?? []);
    const leaf = stack.find((frame) => frame.mapping === v8 && frame.file !== "");
    const isUnseen = stack.some((frame) => /Heap::CollectGarbage|node::profiler::/.test(frame.name));
    if (leaf && !isUnseen) count(0, leaf.name, leaf.file, Number(leaf.line), Number(samples));
  }
}

/**
 * @typedef {{id: number, hitCount: number, children?: number[], callFrame: Frame}} CallNode
 * @typedef {{functionName: string, url: string, lineNumber: number}} Frame
 * @param {Map<number, CallNode>} tree @param {number} id @param {Frame} [outer]
 */
function countTheirs(tree, id, outer) {
  const { callFrame, hitCount, children } = /** @type {CallNode} */ (tree.get(id));
  const frame = callFrame.url === "" ? outer : callFrame;
  if (frame) count(1, frame.functionName, frame.url, Math.max(frame.lineNumber + 1, 1), hitCount);
  for (const child of children ?? []) countTheirs(tree, child, frame);
}

countOurs(readFileSync(0, "utf8"));
/** @type {CallNode[]} */
const nodes = JSON.parse(readFileSync(theirPath, "utf8")).nodes;
countTheirs(new Map(nodes.map((node) => [node.id, node])), nodes[0].id);

const rows = [...functions.values()].map(({ name, counts }) => ({
  name,
  shares: counts.map((samples, side) => (100 * samples) / totals[side]),
}));
rows.sort((a, b) => Math.max(...b.shares) - Math.max(...a.shares));
for (const { name, shares } of rows.slice(0, 20)) {
  const figures = [...shares, shares[0] - shares[1]].map((share) => share.toFixed(1).padStart(8));
  console.log(name.slice(0, 56).padEnd(56), ...figures);
}
const stats = JSON.parse(readFileSync(statsPath, "utf8"));
const flawed = stats.truncated + stats.unnamed + stats.unnamed_runtime_frame;
console.log(`At least ${(100 - (100 * flawed) / stats.recorded).toFixed(1)}% of ${stats.recorded} stacks are whole and named.`);
