// The table of functions.

import { kindColour } from "./colours.js";
import { tinted } from "./describe.js";
import { button, byId, fill, fitsIn, make, swatch } from "./dom.js";
import { fittingName } from "./names.js";
import { shown, state, update } from "./state.js";
import { isFunction } from "./tree.js";
import { amount, counted, percent, scaledBy, signed } from "./units.js";

const PAGE_ROWS = 100;
const WAITS_NOTE = "A wait is the self time of the application's function that waited.";
const MEMORY_NOTE = "Memory counts for the application's function that first touched it.";
/** What a name's button takes beside its text, by theme.css. */
const NAME_PADDING = 30;

/** @typedef {{key: string, title: string, value: (index: number) => number, cell: (value: number) => Child[]}} Column */

/** What the rows were last made from. */
const listed = { rows: PAGE_ROWS, from: /** @type {unknown[]} */ ([]) };
/** @type {Map<string, HTMLElement>} By a symbol's key. */
const rowElements = new Map();

/**
 * @param {Tree} tree
 * @returns {Column[]}
 */
function columnsOf({ now, before, graph, baseGraph }) {
  const plain = (/** @type {number} */ value) => [value ? amount(value, graph.measure.unit) : make("span.muted", "–")];
  const share = (/** @type {number} */ value) => {
    const bar = make("span.share", value ? percent(value, now.total[0]) : "");
    bar.style.setProperty("--share", `${Math.max(0, (100 * value) / now.total[0])}%`);
    return [...plain(value), bar];
  };
  const change = (/** @type {number} */ value) => [tinted(value, signed(value, graph.measure.unit))];
  if (!baseGraph) {
    return [
      { key: "self", title: "Self", value: (at) => now.functionOwn[at], cell: share },
      { key: "total", title: "Total", value: (at) => now.functionTotal[at], cell: share },
    ];
  }
  return [
    { key: "self-after", title: "Self", value: (at) => now.functionOwn[at], cell: plain },
    { key: "total-after", title: "Total", value: (at) => now.functionTotal[at], cell: plain },
    { key: "self", title: "Δ Self", value: (at) => now.functionOwn[at] - before.functionOwn[at], cell: change },
    { key: "total", title: "Δ Total", value: (at) => now.functionTotal[at] - before.functionTotal[at], cell: change },
  ];
}

/**
 * Makes a test of whether a name fits in a button this wide.
 * @param {number} pixels
 * @param {string} font
 */
export function nameRoom(pixels, font = "12.5px") {
  return fitsIn(pixels - NAME_PADDING, font);
}

/**
 * @param {Sym} symbol
 * @param {(name: string) => boolean} fits
 */
export function nameButton(symbol, fits) {
  const choose = () => update({ chosen: state.chosen === symbol.key ? "" : symbol.key });
  const title = symbol.binary ? `${symbol.name} in ${symbol.binary}` : symbol.name;
  return button("function", title, choose, swatch(kindColour(symbol.kind)), make("span.clip", fittingName(symbol.name, fits)));
}

/** A zoom changes only the chosen row, and must not wait for a new table. */
export function renderFunctions() {
  renderRows();
  rowElements.forEach((row, key) => row.classList.toggle("chosen", key === state.chosen));
}

function renderRows() {
  const { tree, matches } = shown;
  const table = byId("functions");
  const from = [table.parentElement?.offsetWidth, tree, matches, state.sort, listed.rows, kindColour("n")];
  if (from.every((it, at) => it === listed.from[at])) return;
  listed.from = from;
  if (!tree) return;
  const columns = columnsOf(tree);
  const sign = state.sort.startsWith("-") ? -1 : 1;
  const wanted = state.sort.replace("-", "");
  const sorted = wanted === "name" ? null : (columns.find((it) => it.key === wanted) ?? columns[columns.length - 2]);
  const isListed = (/** @type {number} */ at) =>
    isFunction(tree.symbols[at]) && (tree.now.functionTotal[at] || tree.before.functionTotal[at]) && (matches?.keys.has(tree.symbols[at].key) ?? true);
  const total = columns[columns.length - 1].value;
  /** @type {(a: number, b: number) => number} */
  const order = sorted
    ? (a, b) => sorted.value(b) - sorted.value(a) || total(b) - total(a)
    : (a, b) => (tree.symbols[a].name < tree.symbols[b].name ? -1 : 1);
  const indices = [...tree.symbols.keys()].filter(isListed).sort((a, b) => sign * order(a, b));

  const heads = [{ key: "name", title: "Function" }, ...columns].map(({ key, title }) => {
    const isSorted = key === (sorted?.key ?? "name");
    const head = make("th", button("sort", `Sort by ${title}`, () => update({ sort: isSorted && sign > 0 ? `-${key}` : key }, false), title));
    if (isSorted) head.setAttribute("aria-sort", sign > 0 === Boolean(sorted) ? "descending" : "ascending");
    return head;
  });
  fill(byId("function-heads"), [make("tr", ...heads)]);
  table.classList.toggle("compared", Boolean(tree.baseGraph));
  const fits = nameRoom(heads[0].clientWidth - 6);
  rowElements.clear();
  const rows = indices.slice(0, listed.rows).map((at, row) => {
    const cells = columns.map((column) => make("td", ...column.cell(column.value(at))));
    // Tab stops at one row, and the arrows lead to the others.
    const name = Object.assign(nameButton(tree.symbols[at], fits), { tabIndex: row ? -1 : 0 });
    const element = make("tr", make("td", name), ...cells);
    rowElements.set(tree.symbols[at].key, element);
    return element;
  });
  fill(byId("function-rows"), rows);
  const notes = [tree.factor !== 1 && `Changes are from Before ${scaledBy(tree.factor)}.`, tree.graph.has_waits && (tree.graph.measure.unit === "bytes" ? MEMORY_NOTE : WAITS_NOTE)];
  byId("table-note").textContent = notes.filter(Boolean).join(" ");
  byId("more").hidden = indices.length <= listed.rows;
  byId("more").textContent = `Show more of ${counted(indices.length, "function")}`;
  byId("unlisted").textContent = tree.graph.unlisted ? `Too small to list: ${counted(tree.graph.unlisted, "function")}` : "";
}

export function setUpFunctions() {
  byId("more").addEventListener("click", () => {
    listed.rows += 4 * PAGE_ROWS;
    renderFunctions();
  });
  byId("functions").addEventListener("click", ({ target }) => {
    if (target instanceof Element && !target.closest("button")) target.closest("tbody tr")?.querySelector("button")?.click();
  });
  byId("functions").addEventListener("keydown", (event) => {
    const row = event.target instanceof Element ? event.target.closest("tbody tr") : null;
    const next = event.key === "ArrowDown" ? row?.nextElementSibling : event.key === "ArrowUp" ? row?.previousElementSibling : null;
    if (next) event.preventDefault();
    next?.querySelector("button")?.focus();
  });
}
