// One tree for one or two graphs, and sums over it.

import { patternOfText } from "./names.js";

/** @param {string} text */
function hashOf(text) {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return (hash ^ (hash >>> 15)) >>> 0;
}

/**
 * @param {string[]} row
 * @returns {Sym}
 */
export function symbolOf([kind, binary, name, file = ""]) {
  const key = `${kind}\t${binary}\t${name}`;
  return { kind, binary, name, file, key, hash: hashOf(key) };
}

/** @param {Sym} symbol */
export function isFunction(symbol) {
  return symbol.kind !== "r" && symbol.kind !== "p";
}

/**
 * Adds the `others` to the tree, and returns where the symbols and nodes of each are.
 * @param {Pick<Shape, "symbols" | "parent" | "symbol" | "line">} tree
 * @param {Columns[]} others
 */
export function graft(tree, others) {
  if (!others.length) return [];
  const known = new Map(tree.symbols.map((symbol, index) => [symbol.key, index]));
  const placeOf = (/** @type {Sym} */ it) => {
    const place = known.get(it.key) ?? tree.symbols.push(it) - 1;
    known.set(it.key, place);
    return place;
  };
  const allSymbols = others.map((other) => other.symbols.map(symbolOf).map(placeOf));
  const edge = (/** @type {number} */ parent, /** @type {number} */ symbol) => parent * tree.symbols.length + symbol;
  const children = new Map(tree.parent.map((parent, node) => [edge(parent, tree.symbol[node]), node]));
  return others.map((other, index) => {
    const [symbols, nodes] = [allSymbols[index], [0]];
    for (let node = 1; node < other.parent.length; node++) {
      const [parent, symbol] = [nodes[other.parent[node]], symbols[other.symbol[node]]];
      nodes.push(children.get(edge(parent, symbol)) ?? tree.parent.length);
      if (nodes[node] < tree.parent.length) continue;
      if (index + 1 < others.length) children.set(edge(parent, symbol), nodes[node]);
      tree.parent.push(parent);
      tree.symbol.push(symbol);
      tree.line.push(tree.symbols[symbol].file === other.symbols[other.symbol[node]][3] ? other.line[node] : 0);
    }
    return { symbols, nodes };
  });
}

/**
 * @param {Shape} shape
 * @param {Float64Array} values
 */
function sumUpwards({ parent }, values) {
  for (let node = values.length - 1; node > 0; node--) values[parent[node]] += values[node];
  return values;
}

/**
 * @param {Shape} shape
 * @param {Graph | null} graph
 * @param {number} factor
 * @returns {Side}
 */
function sideOf(shape, graph, factor) {
  /** @type {(values: number[] | undefined, size: number) => Float64Array} */
  const scaled = (values, size) => {
    const result = new Float64Array(size);
    values?.forEach((value, index) => (result[index] = value * factor));
    return result;
  };
  const [own, hidden] = [graph?.own, graph?.hidden].map((it) => scaled(it, shape.parent.length));
  const total = sumUpwards(shape, own.map((value, node) => value + hidden[node]));
  const [functionOwn, functionTotal] = [graph?.function_own, graph?.function_total].map((it) => scaled(it, shape.symbols.length));
  const blamed = graph?.has_waits ? own.slice() : own;
  for (const [wait, node] of graph?.has_waits ? graph.tree.blamed : []) {
    blamed[wait] -= own[wait];
    blamed[node] += own[wait];
  }
  if (graph && !graph.function_own) {
    blamed.forEach((value, node) => (functionOwn[shape.symbol[node]] += value));
    outermost(shape, (node) => shape.symbol[node], (node, symbol) => (functionTotal[symbol] += total[node]));
  }
  return { own, blamed, hidden, total, functionOwn, functionTotal };
}

/**
 * @param {Graph} graph
 * @param {string} scale What is made equal on both sides: nothing (`total`), the duration or the sum.
 * @returns {Tree}
 */
export function buildTree(graph, scale) {
  const [columns, baseGraph] = [{ ...graph.tree, symbols: graph.tree.symbols.map(symbolOf) }, graph.base];
  const [firstChild, nextSibling] = [0, 1].map(() => new Int32Array(columns.parent.length));
  for (let node = columns.parent.length - 1; node > 0; node--) {
    nextSibling[node] = firstChild[columns.parent[node]];
    firstChild[columns.parent[node]] = node;
  }
  const shape = { ...columns, firstChild, nextSibling };
  const sum = (/** @type {number[]} */ values = []) => values.reduce((a, b) => a + b, 0);
  const size = (/** @type {Graph} */ it) => (scale === "rate" ? it.duration_ns : sum(it.own) + sum(it.hidden));
  const factor = baseGraph && scale !== "total" && size(graph) && size(baseGraph) ? size(graph) / size(baseGraph) : 1;
  const [now, before] = [sideOf(shape, graph, 1), sideOf(shape, baseGraph, factor)];
  const ownWidth = (/** @type {Side} */ side, /** @type {number} */ node) => Math.abs(side.own[node]) + Math.abs(side.hidden[node]);
  const width = sumUpwards(shape, now.own.map((_, node) => ownWidth(now, node) + ownWidth(before, node)));
  return { ...shape, graph, baseGraph, factor, now, before, width };
}

/**
 * Visits the nodes that have no ancestor with the same key, so that recursion counts once.
 * @param {Shape} shape
 * @param {(node: number) => number} keyOf Below the number of symbols, or -1 to pass a node over.
 * @param {(node: number, key: number) => void} visit
 */
export function outermost({ symbols, parent, firstChild, nextSibling }, keyOf, visit) {
  const onPath = new Int32Array(symbols.length + 1);
  let node = firstChild[0];
  while (node) {
    const key = keyOf(node);
    if (onPath[key + 1]++ === 0 && key >= 0) visit(node, key);
    let next = firstChild[node];
    for (; !next && node; node = parent[node]) {
      onPath[keyOf(node) + 1]--;
      next = nextSibling[node];
    }
    node = next;
  }
}

/**
 * Text that is in some name is taken as it stands, and anything else also as a regular expression.
 * @param {Tree} tree
 * @param {string} text
 */
export function searchPattern(tree, text) {
  const asText = new RegExp(patternOfText(text), "i");
  if (tree.symbols.some((symbol, at) => at > 0 && asText.test(symbol.name))) return asText;
  try {
    return new RegExp(`${new RegExp(text).source}|${asText.source}`, "i");
  } catch {
    // It is still being typed.
    return asText;
  }
}

/**
 * Of a thinned tree, only the keys are right.
 * @param {Tree} tree
 * @param {string} text
 * @returns {Matches}
 */
export function findMatches(tree, text) {
  const pattern = searchPattern(tree, text);
  // A file's tree also has the functions that the filters leave out.
  const hasSamples = (/** @type {number} */ at) => tree.now.functionTotal[at] || tree.before.functionTotal[at];
  const found = tree.symbols.filter((symbol, at) => hasSamples(at) && pattern.test(symbol.name));
  const matches = { keys: new Set(found.map((symbol) => symbol.key)), now: 0, before: 0 };
  const isMatch = tree.symbols.map((symbol) => matches.keys.has(symbol.key));
  outermost(tree, (node) => (isMatch[tree.symbol[node]] ? 0 : -1), (node) => {
    matches.now += tree.now.total[node];
    matches.before += tree.before.total[node];
  });
  return matches;
}

/**
 * A function's callers or callees, if the tree is not thinned.
 * @param {Tree} tree
 * @param {number} chosen
 * @param {"callers" | "callees"} direction
 */
export function neighbours(tree, chosen, direction) {
  /** @type {Map<number, Neighbour>} */
  const found = new Map();
  const keyOf = (/** @type {number} */ node) => {
    const [caller, callee] = [tree.symbol[tree.parent[node]], tree.symbol[node]];
    if (direction === "callers") return callee === chosen && caller ? caller : -1;
    return caller === chosen ? callee : -1;
  };
  outermost(tree, keyOf, (node, key) => {
    const sum = found.get(key) ?? { symbol: tree.symbols[key], now: 0, before: 0 };
    sum.now += tree.now.total[node];
    sum.before += tree.before.total[node];
    found.set(key, sum);
  });
  return [...found.values()].filter((it) => it.now || it.before);
}
