// Answers the same questions as the server, from the profiles in an .html file.

import { foldedFile, svgFile } from "./downloads.js";
import { pprofFile } from "./pprof.js";
import { buildTree, graft, symbolOf } from "./tree.js";

const SHOWN_SERIES = 8;
const USUAL_KEYS = ["container_name", "container_id", "comm"];

/**
 * All filters must hold, except that those that ask for the same key are alternatives.
 * @param {string[]} where
 * @param {[string, string][]} labels
 */
function allows(where, labels) {
  const filters = where.map((filter) => /^(.*?)(!?)=(.*)$/s.exec(filter) ?? []);
  const holds = (/** @type {string[]} */ [, key, , value]) => {
    const values = labels.filter((label) => label[0] === key).map((label) => label[1]);
    return values.length ? values.includes(value) : !value;
  };
  return filters.every((it) => (it[2] ? !holds(it) : filters.some((other) => other[1] === it[1] && !other[2] && holds(other))));
}

/**
 * Puts the rows of all parts over one tree.
 * @param {EmbeddedFile} file
 * @returns {Embedded}
 */
function joinParts({ parts, profiles, pairs, sets }) {
  const [first, ...others] = parts;
  const tree = { ...first.tree, symbols: first.tree.symbols.map(symbolOf) };
  graft(tree, others.map((part) => part.tree)).forEach(({ nodes }, index) => {
    const { rows } = others[index];
    for (let at = 0; at < rows.length; at += 4) rows[at] = nodes[rows[at]];
  });
  const rowsOf = (/** @type {number} */ profile) => parts.flatMap((part) => (part.profile === profile ? part.rows : []));
  return {
    profiles: profiles.map((profile, index) => ({ ...profile, rows: rowsOf(index) })),
    tree: { ...tree, symbols: tree.symbols.map(({ kind, binary, name, file }) => [kind, binary, name, file]) },
    pairs,
    sets,
  };
}

/**
 * @param {EmbeddedFile} file
 * @returns {Source}
 */
export function embeddedSource(file) {
  const data = joinParts(file);
  const labelSets = data.sets.map((set) => set.map((pair) => data.pairs[pair]));

  /** @param {Query} query */
  function select({ where }) {
    const isTaken = labelSets.map((labels) => allows(where, labels));
    const onSource = data.profiles.length > 1 ? where.filter((filter) => /^source!?=/.test(filter)) : [];
    const profiles = data.profiles.filter((profile) => allows(onSource, [["source", profile.name]]));
    /** @type {Row[]} */
    const rows = [];
    for (const { rows: numbers } of profiles) {
      for (let at = 0; at < numbers.length; at += 4) {
        const [node, set, count, value] = numbers.slice(at, at + 4);
        if (isTaken[set]) rows.push({ node, set, count, value });
      }
    }
    const profile = profiles.at(-1) ?? data.profiles[0];
    const duration_ns = profiles.reduce((sum, it) => sum + it.duration_ns, 0);
    return { rows, profile, coverage: { measure: profile.measure, windows: profiles.length, duration_ns } };
  }

  /** @type {(query: Query, keys: string[]) => Series[]} By the first key that a sample has. */
  function totals(query, keys) {
    /** @type {Map<string, Series>} */
    const found = new Map();
    const series = labelSets.map((labels) => {
      const [key, value] = keys.flatMap((it) => labels.filter((label) => label[0] === it))[0] ?? [keys[keys.length - 1], ""];
      const one = found.get(`${key}\t${value}`) ?? { key, value, total: 0, rates: [] };
      found.set(`${key}\t${value}`, one);
      return one;
    });
    select(query).rows.forEach((row) => (series[row.set].total += row.value));
    return [...found.values()].filter((it) => it.total).sort((a, b) => b.total - a.total);
  }

  /** @type {(query: Query) => Graph} */
  function graph(query) {
    const { rows, profile, coverage } = select(query);
    const own = data.tree.parent.map(() => 0);
    rows.forEach((row) => (own[row.node] += row.value));
    const samples = profile.counts_samples ? rows.reduce((sum, row) => sum + row.count, 0) : 0;
    const time = { from_ms: profile.start_ms, to_ms: profile.start_ms + profile.duration_ns / 1e6 };
    return { ...coverage, ...time, damaged: 0, warnings: [], samples, notes: profile.notes, trouble: profile.trouble, tree: data.tree, own };
  }

  return {
    overview: async () => ({ sources: data.profiles.map((it) => it.name), host: null, can_grow: false, extent: null }),
    graph: async (query) => graph(query),
    history: async () => null,
    labels: async (query, key) => totals(query, [key]).map((it) => [it.value, it.total]),
    async timeline(query, by) {
      const series = totals(query, by ? [by] : USUAL_KEYS);
      const total = series.splice(SHOWN_SERIES).reduce((sum, it) => sum + it.total, 0);
      const [rest, keys] = [{ key: "", value: "", total, rates: [] }, [...new Set(data.pairs.map(([key]) => key))].sort()];
      return { ...select(query).coverage, series, rest, keys, missed: [], covered: [], marks: [], edges_ms: [] };
    },
    async download(query, format) {
      if (format === "svg") return svgFile(buildTree(graph(query)));
      const { rows, profile } = select(query);
      return format === "folded" ? foldedFile(data.tree, rows) : pprofFile(data, profile, rows);
    },
  };
}
