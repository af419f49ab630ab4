// Answers the same questions as the server, from the profiles in an .html file.

import { stepTo } from "./boxes.js";
import { foldedFile, svgFile } from "./downloads.js";
import { savedListings } from "./lines.js";
import { pprofFile } from "./pprof.js";
import { isOnSource } from "./state.js";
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

/** @param {Pick<EmbeddedProfile, "sample_types">} profile */
function rowLength(profile) {
  return 2 + profile.sample_types.length;
}

/**
 * The rows whose stacks pass through the box that is zoomed in on.
 * @param {Columns} tree
 * @param {Row[]} rows
 * @param {GraphView} view
 */
function zoomedRows(tree, rows, { zoom, isBottomUp }) {
  const steps = tree.symbols.map((symbol) => stepTo(symbolOf(symbol)));
  // The bottom-up view shows a wait without the frames below the function that waited.
  const blamed = new Map(isBottomUp ? tree.blamed : []);
  const shown = rows.map((row) => ({ ...row, node: blamed.get(row.node) ?? row.node }));
  return shown.filter(({ node }) => {
    const path = [];
    for (let at = node; at && zoom; at = tree.parent[at]) path.push(steps[tree.symbol[at]]);
    return (isBottomUp ? path : path.reverse()).join("").startsWith(zoom);
  });
}

/**
 * Puts the rows of all parts over one tree.
 * @param {EmbeddedFile} file
 * @returns {Embedded}
 */
function joinParts({ parts, profiles, pairs, sets }) {
  const [first, ...others] = parts;
  const tree = { ...first.tree, symbols: first.tree.symbols.map(symbolOf) };
  const blamed = new Map(tree.blamed);
  graft(tree, others.map((part) => part.tree)).forEach(({ nodes }, index) => {
    const { rows, profile } = others[index];
    others[index].tree.blamed.forEach(([wait, node]) => blamed.set(nodes[wait], nodes[node]));
    for (let at = 0; at < rows.length; at += rowLength(profiles[profile])) rows[at] = nodes[rows[at]];
  });
  const rowsOf = (/** @type {number} */ profile) => parts.flatMap((part) => (part.profile === profile ? part.rows : []));
  return {
    profiles: profiles.map((profile, index) => ({ ...profile, rows: rowsOf(index) })),
    tree: { ...tree, blamed: [...blamed], symbols: tree.symbols.map(({ kind, binary, name, file }) => [kind, binary, name, file]) },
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
  // The profiles of one file have the same sample types.
  const { sample_types } = data.profiles[0];

  /** @param {Query} query */
  function select({ where, sampleType }) {
    const isTaken = labelSets.map((labels) => allows(where, labels));
    const onSource = data.profiles.length > 1 ? where.filter(isOnSource) : [];
    const inSource = data.profiles.filter((profile) => allows(onSource, [["source", profile.name]]));
    const profile = inSource.at(-1) ?? data.profiles[0];
    const { count_column } = profile;
    const column = sampleType ? sample_types.findIndex((it) => it.name === sampleType) : sample_types.length - 1;
    const profiles = column < 0 ? [] : inSource;
    /** @type {Row[]} */
    const rows = [];
    for (const { rows: numbers } of profiles) {
      for (let at = 0; at < numbers.length; at += rowLength(profile)) {
        const [node, set, ...values] = numbers.slice(at, at + rowLength(profile));
        if (isTaken[set] && values[column]) rows.push({ node, set, count: values[count_column ?? -1] ?? 0, value: values[column] });
      }
    }
    const duration_ns = profiles.reduce((sum, it) => sum + it.duration_ns, 0);
    const [measure, lacking] = [sample_types[column] ?? { name: "", unit: "" }, inSource.length - profiles.length];
    return { rows, profile, profiles, isTaken, column, coverage: { measure, sample_types, windows: profiles.length, lacking, duration_ns } };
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

  /** @type {(query: Query, before: Query | null) => Graph} */
  function graph(query, before) {
    const { rows, profile, coverage } = select(query);
    const own = data.tree.parent.map(() => 0);
    rows.forEach((row) => (own[row.node] += row.value));
    const samples = rows.reduce((sum, row) => sum + row.count, 0);
    const time = { from_ms: profile.start_ms, to_ms: profile.start_ms + profile.duration_ns / 1e6 };
    const facts = { damaged: 0, warnings: [], samples, notes: profile.notes, trouble: profile.trouble };
    const base = before && graph(before, null);
    const has_waits = Boolean(base?.has_waits) || data.tree.blamed.some(([wait]) => own[wait]);
    return { ...coverage, ...time, ...facts, tree: data.tree, is_thinned: false, has_waits, unlisted: 0, own, base };
  }

  const newest = { sample_type: null, sample_types, window_ms: 0 };
  return {
    overview: async () => ({ sources: data.profiles.map((it) => it.name), host: null, can_grow: false, extent: null, newest, flags: [] }),
    graph: async ({ now, before }) => graph(now, before),
    history: async () => null,
    labels: async (query, key) => totals(query, [key]).map((it) => [it.value, it.total]),
    async lines(query, key) {
      const { profile, profiles, isTaken, column } = select(query);
      const lines = profiles.map((it) => file.lines[data.profiles.indexOf(it)]);
      return savedListings(lines, key, { isTaken, column, columns: profile.sample_types.length });
    },
    async timeline(query, by) {
      const series = totals(query, by ? [by] : USUAL_KEYS);
      const total = series.splice(SHOWN_SERIES).reduce((sum, it) => sum + it.total, 0);
      const [rest, keys] = [{ key: "", value: "", total, rates: [] }, [...new Set(data.pairs.map(([key]) => key))].sort()];
      return { ...select(query).coverage, series, rest, keys, missed: [], covered: [], marks: [], edges_ms: [] };
    },
    async download(view, format) {
      const { rows, profile, coverage } = select(view.now);
      const scaled = view.factor === 1 ? [] : [`scaled: the base is ${view.factor.toFixed(4)} times what was measured`];
      const notes = [...scaled, ...profile.notes];
      if (format === "svg") return svgFile(buildTree(graph(view.now, view.before), view.scale), view, notes);
      const scale = (/** @type {Row} */ row) => ({ ...row, count: row.count * view.factor, value: row.value * view.factor });
      const before = view.before && zoomedRows(data.tree, select(view.before).rows, view).map(scale);
      const content = { profile: { ...profile, notes }, measure: coverage.measure, now: zoomedRows(data.tree, rows, view), before };
      return format === "folded" ? foldedFile(data.tree, content) : pprofFile(data, content);
    },
  };
}
