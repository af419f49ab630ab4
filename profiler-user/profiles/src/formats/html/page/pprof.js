// Writes pprof, for a page that has no server to do it. It has functions and labels, but no addresses or lines.

import { rounding } from "./units.js";

/** @param {number} value */
function varint(value) {
  const bytes = [];
  if (value < 0) {
    for (let rest = BigInt.asUintN(64, BigInt(Math.round(value))); rest; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  } else {
    for (let rest = Math.round(value); rest || !bytes.length; rest = Math.floor(rest / 128)) bytes.push(rest % 128 | 128);
  }
  bytes[bytes.length - 1] &= 127;
  return bytes;
}

/**
 * @param {number} tag
 * @param {number | number[]} content A number, or the bytes of a message, a string or packed numbers.
 */
function protoField(tag, content) {
  return typeof content === "number" ? [tag << 3, ...varint(content)] : [(tag << 3) | 2, ...varint(content.length)].concat(content);
}

/**
 * @param {Embedded} data
 * @param {FileContent} content
 */
export function pprofFile({ tree, pairs, sets }, { profile, measure, now, before }) {
  /** @type {Uint8Array<ArrayBuffer>[]} */
  const parts = [];
  const put = (/** @type {number} */ tag, /** @type {number | number[]} */ content) => parts.push(new Uint8Array(protoField(tag, content)));
  /** @type {(known: Map<string, number>, key: string, add: (id: number) => void) => number} */
  const intern = (known, key, add) => {
    if (!known.has(key)) add(known.set(key, known.size + 1).size);
    return known.get(key) ?? 0;
  };
  const [strings, mappings, functions] = [new Map(), new Map(), new Map()];
  const text = (/** @type {string} */ it) => intern(strings, it, () => put(6, [...new TextEncoder().encode(it)])) - 1;
  const pair = (/** @type {string[]} */ ...words) => words.flatMap((word, at) => protoField(at + 1, text(word)));
  const locationOf = (/** @type {number} */ symbol) =>
    intern(functions, String(symbol), (id) => {
      const [, binary, name, file] = tree.symbols[symbol];
      const addMapping = (/** @type {number} */ own) => put(3, [...protoField(1, own), ...protoField(5, text(binary)), ...protoField(7, 1)]);
      const mapping = binary ? intern(mappings, binary, addMapping) : 0;
      put(5, [...protoField(1, id), ...protoField(2, text(name)), ...protoField(4, text(file))]);
      put(4, [...protoField(1, id), ...protoField(2, mapping), ...protoField(4, protoField(1, id))]);
    });

  text("");
  const { name, unit } = measure;
  const hasCounts = profile.count_column !== null && name !== "samples";
  if (hasCounts) put(1, pair("samples", "count"));
  put(1, pair(name, unit));
  const [roundCount, roundValue] = [rounding(), rounding()];
  /** @type {(row: Row, isBase: boolean) => void} As in `go tool pprof -diff_base`, the base is negated and labelled. */
  const putSample = ({ node, set, count, value }, isBase) => {
    const stack = [];
    for (let at = node; at; at = tree.parent[at]) {
      if (tree.symbols[tree.symbol[at]][0] !== "p") stack.push(locationOf(tree.symbol[at]));
    }
    const sign = isBase ? -1 : 1;
    const values = [...(hasCounts ? [roundCount(sign * count)] : []), roundValue(sign * value)].flatMap(varint);
    const labels = [...sets[set].map((label) => pairs[label]), ...(isBase ? [["pprof::base", "true"]] : [])];
    put(2, protoField(1, stack.flatMap(varint)).concat(protoField(2, values), labels.flatMap((label) => protoField(3, pair(...label)))));
  };
  now.forEach((row) => putSample(row, false));
  before?.forEach((row) => putSample(row, true));
  put(9, profile.start_ms * 1e6);
  put(10, profile.duration_ns);
  if (unit === "nanoseconds" && profile.period_ns) {
    put(11, pair(name, unit));
    put(12, profile.period_ns);
  }
  profile.notes.forEach((note) => put(13, text(note)));
  return new Response(new Blob(parts).stream().pipeThrough(new CompressionStream("gzip"))).blob();
}
