// Writes stores from known numbers, by docs/store.md alone.

import { mkdirSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";

export const PERIOD_NS = 10_000_000;
export const NOON = Date.UTC(2024, 1, 29, 12);

/**
 * A frame reads `name` or `name@binary`.
 * @typedef {{stack: string[], labels: Record<string, string>, count: number, ns?: number, bytes?: number[]}} Sample
 */

/** @type {(host: string, comm: string, stack: string, count: number) => Sample} A count of 100 is a second. */
export const sample = (host, comm, stack, count) => ({ stack: stack.split(";"), labels: { host, comm }, count });

/** @param {Sample} it */
const isWait = (it) => /^\[(sleeping|uninterruptible|runnable)\]/.test(it.stack.at(-1) ?? "");

/**
 * Makes a function that gives the same numbers from 0 to 1 for the same seed.
 * @param {number} seed
 */
export const seeded = (seed) => () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;

/** @type {(out: number[], value: number) => number[]} */
function varint(out, value) {
  for (; value >= 128; value = Math.floor(value / 128)) out.push(value % 128 | 128);
  out.push(value);
  return out;
}

/** @type {(out: number[], tag: number, bytes: ArrayLike<number>) => number[]} */
function nested(out, tag, bytes) {
  varint(varint(out, (tag << 3) | 2), bytes.length);
  for (let at = 0; at < bytes.length; at++) out.push(bytes[at]);
  return out;
}

/** @param {number[]} values Of fields 1, 2 and so on. */
function message(...values) {
  return values.reduce((out, value, at) => varint(varint(out, (at + 1) << 3), value), /** @type {number[]} */ ([]));
}

/**
 * Ten seconds that do not say when they began. With any wait, they have the sample types of `--wall`. With any
 * `bytes`, which are those allocated and those in use, they have the types of `--memory`.
 * @param {Sample[]} samples
 * @param {string[]} notes
 */
export function pprof(samples, notes = []) {
  /** @type {number[]} */
  const out = [];
  /** @type {(add: (key: string, id: number) => void) => (key: string) => number} */
  const table = (add) => {
    const ids = new Map();
    return (key) => {
      if (!ids.has(key)) add(key, ids.set(key, ids.size + 1).size);
      return ids.get(key);
    };
  };
  const stringId = table((key) => nested(out, 6, Buffer.from(key)));
  const text = (/** @type {string} */ key) => stringId(key) - 1;
  const mapping = table((binary, id) => nested(out, 3, message(id, 0, 0, 0, text(binary), 0, 1)));
  const location = table((frame, id) => {
    const [name, binary = "app"] = frame.split("@");
    nested(out, 5, message(id, text(name), 0, text(binary === "app" ? "src/app.c" : "")));
    nested(out, 4, nested(message(id, mapping(binary)), 4, message(id, binary === "app" ? 10 + name.length : 0)));
  });
  text("");
  nested(out, 1, message(text("samples"), text("count")));
  [1, 11].forEach((tag) => nested(out, tag, message(text("cpu"), text("nanoseconds"))));
  const hasWaits = samples.some(isWait);
  if (hasWaits) ["off_cpu", "wall"].forEach((name) => nested(out, 1, message(text(name), text("nanoseconds"))));
  const hasBytes = samples.some((it) => it.bytes);
  if (hasBytes) ["alloc_space", "inuse_space"].forEach((name) => nested(out, 1, message(text(name), text("bytes"))));
  for (const it of samples) {
    const { stack, labels, count, ns = count * PERIOD_NS, bytes = hasBytes ? [0, 0] : [] } = it;
    const fields = nested([], 1, stack.map(location).reduceRight(varint, []));
    const times = !hasWaits ? [ns] : isWait(it) ? [0, ns, ns] : [ns, 0, ns];
    nested(fields, 2, [count, ...times, ...bytes].reduce(varint, []));
    Object.entries(labels).forEach(([key, value]) => nested(fields, 3, message(text(key), text(value))));
    nested(out, 2, fields);
  }
  const scalars = [[10, 1e10], [12, PERIOD_NS], ...notes.map((note) => [13, text(note)])];
  scalars.forEach(([tag, value]) => varint(varint(out, tag << 3), value));
  return gzipSync(Uint8Array.from(out), { level: 1 });
}

/**
 * Returns the window's path.
 * @param {string} store
 * @param {number} start In milliseconds.
 * @param {Buffer} profile
 */
export function addWindow(store, start, profile) {
  const time = new Date(start).toISOString();
  const path = `${store}/${time.slice(0, 13)}/${time.replace(/[-:]/g, "")}_10000ms.pb.gz`;
  mkdirSync(`${store}/${time.slice(0, 13)}`, { recursive: true });
  writeFileSync(`${store}/profiler-store`, "1\n");
  // Both gzip members and protobuf messages can be joined.
  writeFileSync(path, Buffer.concat([profile, gzipSync(Uint8Array.from(varint([9 << 3], start * 1e6)))]));
  return path;
}
