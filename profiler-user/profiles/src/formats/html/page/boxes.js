// The flame graph's boxes, top-down or bottom-up, and where they go. Only those that are seen are ever made.

const STEP_LETTERS = 6;

/**
 * @param {Tree} tree
 * @param {number} node
 * @param {Box | null} parent
 * @returns {Box}
 */
export function topDown(tree, node = 0, parent = null) {
  const { now, before } = tree;
  return {
    symbol: tree.symbols[tree.symbol[node]],
    line: tree.line[node],
    parent,
    depth: parent ? parent.depth + 1 : 0,
    width: tree.width[node],
    total: now.total[node],
    own: now.own[node],
    hidden: now.hidden[node],
    totalBefore: before.total[node],
    ownBefore: before.own[node],
    expand() {
      const boxes = [];
      for (let child = tree.firstChild[node]; child; child = tree.nextSibling[child]) boxes.push(topDown(tree, child, this));
      return boxes;
    },
  };
}

/**
 * Whether its bottom-up view can be made here. A server's graph may be thinned, and does not say who waited.
 * @param {Graph} graph
 */
export function canTurn({ is_thinned, has_waits, tree }) {
  return !is_thinned && (!has_waits || tree.blamed.length > 0);
}

/**
 * Its first row has the functions in which time is spent, and each further row their callers.
 * The graph must be one that `canTurn`.
 * @param {Tree} tree
 * @returns {Box}
 */
export function bottomUp(tree) {
  const { now, before } = tree;
  /** @type {(box: Box, leaves: number[], nodes: number[]) => Map<number, Box>} Each leaf has come up to its node. */
  const group = (box, leaves, nodes) => {
    /** @type {Map<number, Box & {leaves: number[], callers: number[]}>} */
    const boxes = new Map();
    nodes.forEach((node, at) => {
      if (!node) return;
      const [symbol, leaf] = [tree.symbol[node], leaves[at]];
      const child = boxes.get(symbol) ?? emptyBox(symbol, box);
      if (!child.leaves.length) boxes.set(symbol, Object.assign(child, { line: tree.line[node] }));
      if (child.line !== tree.line[node]) child.line = 0;
      child.leaves.push(leaf);
      child.callers.push(tree.parent[node]);
      child.total += now.blamed[leaf];
      child.totalBefore += before.blamed[leaf];
      child.width += Math.abs(now.blamed[leaf]) + Math.abs(before.blamed[leaf]);
    });
    return boxes;
  };
  /** @type {(symbol: number, parent: Box) => Box & {leaves: number[], callers: number[]}} */
  const emptyBox = (symbol, parent) => ({
    ...{ symbol: tree.symbols[symbol], line: 0, parent, depth: parent.depth + 1, leaves: [], callers: [] },
    ...{ width: 0, total: 0, own: 0, hidden: 0, totalBefore: 0, ownBefore: 0 },
    expand() {
      return [...group(this, this.leaves, this.callers).values()];
    },
  });
  return {
    ...topDown(tree),
    expand() {
      const leaves = [...now.blamed.keys()].filter((node) => now.blamed[node] || before.blamed[node]);
      return [...group(this, leaves, leaves).values()];
    },
  };
}

/** @param {Box} box */
export function childrenOf(box) {
  const order = (/** @type {Box} */ a, /** @type {Box} */ b) => b.width - a.width || a.symbol.hash - b.symbol.hash;
  return (box.children ??= box.expand().filter((child) => child.width > 0).sort(order));
}

/**
 * zoom.rs reads these too.
 * @param {Sym} symbol
 */
export function stepTo(symbol) {
  return symbol.hash.toString(36).padStart(STEP_LETTERS, "0").slice(-STEP_LETTERS);
}

/**
 * Depends on the names alone, so it still holds when the data changes.
 * @param {Box} box
 */
export function pathTo(box) {
  let path = "";
  for (let at = box; at.parent; at = at.parent) path = stepTo(at.symbol) + path;
  return path;
}

/**
 * As far along the path as there are boxes.
 * @param {Box} root
 * @param {string} path
 */
export function boxAt(root, path) {
  let box = root;
  for (let at = 0; at < path.length; at += STEP_LETTERS) {
    const step = path.slice(at, at + STEP_LETTERS);
    const next = childrenOf(box).find((child) => stepTo(child.symbol) === step);
    if (!next) break;
    box = next;
  }
  return box;
}

/**
 * The rows of a graph that `zoomed` fills, each from left to right. `slivers` stand for boxes under a pixel.
 * @param {Box} zoomed
 * @param {number} width
 */
export function layOut(zoomed, width) {
  /** @type {Slot[][][]} */
  const [rows, slivers] = [[], []];
  for (let box = /** @type {Box | null} */ (zoomed); box; box = box.parent) rows[box.depth] = [{ box, x: 0, width }];
  const scale = width / zoomed.width;
  for (let depth = zoomed.depth; rows[depth]; depth++) {
    for (const slot of rows[depth]) {
      let [x, rest] = [slot.x, 0];
      for (const box of childrenOf(slot.box)) {
        const size = box.width * scale;
        if (size < 1) rest += size;
        else (rows[depth + 1] ??= []).push({ box, x: (x += size) - size, width: size });
      }
      rest += Math.abs(slot.box.hidden) * scale;
      if (rest >= 1) (slivers[depth + 1] ??= []).push({ box: slot.box, x, width: rest });
    }
  }
  return { rows, slivers };
}
