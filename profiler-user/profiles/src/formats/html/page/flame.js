// The flame graph: its canvas, its toolbar, and what the mouse and the keys do to it.

import { bottomUp, boxAt, canTurn, layOut, pathTo, topDown } from "./boxes.js";
import { KINDS, changeColour, kindColour } from "./colours.js";
import { boxTip } from "./describe.js";
import { byId, field, fill, freshPen, make, setPressed, swatch } from "./dom.js";
import { ROW_HEIGHT, paintFlame } from "./paint.js";
import { shown, state, update } from "./state.js";
import { hideTip, showTip } from "./tooltip.js";
import { amount, counted, percent, scaledBy } from "./units.js";

const flame = {
  /** @type {Tree | null} */ tree: null,
  isBottomUp: false,
  /** @type {Box | null} */ root: null,
  /** @type {Box | null} */ zoomed: null,
  /** @type {ReturnType<typeof layOut>} */ layout: { rows: [], slivers: [] },
  /** The path of the box that the keys are on. */ cursor: "",
};

export function renderFlame() {
  const scroller = byId("flame");
  const isTurned = state.bottomUp && shown.tree && !canTurn(shown.tree.graph);
  const tree = isTurned ? (shown.exact?.bottomUp ?? null) : shown.tree;
  if (tree !== flame.tree || state.bottomUp !== flame.isBottomUp) {
    const root = tree && (state.bottomUp && !isTurned ? bottomUp : topDown)(tree);
    Object.assign(flame, { tree, isBottomUp: state.bottomUp, root });
  }
  const earlier = flame.zoomed && pathTo(flame.zoomed);
  flame.zoomed = flame.root?.width ? boxAt(flame.root, state.zoom) : null;
  flame.layout = flame.zoomed ? layOut(flame.zoomed, scroller.clientWidth) : { rows: [], slivers: [] };
  byId("flame-rows").style.height = `${Math.max(flame.layout.rows.length + 1, 0) * ROW_HEIGHT}px`;
  if (flame.zoomed && earlier !== pathTo(flame.zoomed)) {
    const top = flame.zoomed.depth * ROW_HEIGHT;
    scroller.scrollTop = top < scroller.clientHeight / 2 ? 0 : top - 3 * ROW_HEIGHT;
    pointAt(null);
  }
  repaintFlame();
  renderFlameTools();
}

function repaintFlame() {
  const { clientWidth, clientHeight: height, scrollTop: top } = byId("flame");
  const [pen, { tree, zoomed }] = [freshPen("flame-canvas", clientWidth, height), flame];
  if (tree && zoomed) paintFlame(pen, tree, flame.layout, { top, height, zoomed, chosen: state.chosen });
}

/** The path of the box that fills the graph. */
export function zoomedPath() {
  return flame.zoomed ? pathTo(flame.zoomed) : "";
}

/**
 * @param {Tree} tree
 * @param {Matches} matches
 */
function matchedText(tree, matches) {
  let { now, before } = matches;
  if (tree.graph.is_thinned) {
    const search = shown.exact?.search;
    if (search?.text !== state.search) return "Counting…";
    if (search.error) return search.error;
    [now, before] = [search.totals[0], (search.totals[1] ?? 0) * tree.factor];
  }
  if (!matches.keys.size && !now && !before) return "No match";
  const earlier = tree.baseGraph ? `${percent(before, tree.before.total[0])} → ` : "";
  const functions = `${tree.graph.unlisted ? "at least " : ""}${counted(Math.max(1, matches.keys.size), "function")}`;
  return `${earlier}${percent(now, tree.now.total[0])} · ${amount(now, tree.graph.measure.unit)} in ${functions}`;
}

function renderFlameTools() {
  const { tree, matches } = shown;
  setPressed("top-down", !state.bottomUp);
  setPressed("bottom-up", state.bottomUp);
  byId("reset-zoom").hidden = !flame.zoomed?.parent;
  if (field("search").value !== state.search) field("search").value = state.search;
  byId("matched").textContent = tree && matches ? matchedText(tree, matches) : "";
  const kinds = new Set(tree?.symbols.map((symbol) => symbol.kind));
  const legend = tree?.baseGraph
    ? [[changeColour(1, 0), "less"], [changeColour(1, 1), "same"], [changeColour(0, 1), "more"]]
    : Object.entries(KINDS).flatMap(([kind, { name }]) => (kinds.has(kind) ? [[kindColour(kind), name]] : []));
  const scaled = tree && tree.factor !== 1 && make("span", `than Before ${scaledBy(tree.factor)}`);
  fill(byId("kinds"), [...legend.map(([colour, name]) => make("span", swatch(colour), name)), scaled]);
}

/** @param {MouseEvent} event */
function slotUnder({ clientX, clientY }) {
  const { left, top } = byId("flame-rows").getBoundingClientRect();
  const row = flame.layout.rows[Math.floor((clientY - top) / ROW_HEIGHT)];
  return row?.find((slot) => slot.x <= clientX - left && clientX - left < slot.x + slot.width) ?? null;
}

/**
 * @param {Slot | null} slot
 * @param {MouseEvent} [event] Without one, the tooltip goes below the box.
 */
function pointAt(slot, event) {
  const ring = byId("flame-ring");
  ring.hidden = !slot;
  byId("flame").classList.toggle("pointing", Boolean(slot));
  if (!slot || !flame.tree) return hideTip();
  const place = { left: slot.x, top: slot.box.depth * ROW_HEIGHT, width: Math.max(2, slot.width - 1) };
  Object.entries(place).forEach(([key, value]) => ring.style.setProperty(key, `${Math.round(value)}px`));
  if (!event) ring.scrollIntoView({ block: "nearest" });
  const { left, bottom } = ring.getBoundingClientRect();
  showTip(event ?? { clientX: left, clientY: bottom - 8 }, boxTip(flame.tree, slot.box, state.bottomUp));
  if (!event) byId("spoken").textContent = byId("tip").innerText;
}

/** @param {Box} box */
function zoomTo(box) {
  flame.cursor = pathTo(box);
  update({ zoom: flame.cursor, chosen: box.parent ? box.symbol.key : "" });
}

/** @param {KeyboardEvent} event */
function steerFlame(event) {
  const { root, layout } = flame;
  if (!root || !flame.zoomed || event.altKey || event.ctrlKey || event.metaKey) return;
  const slotOf = (/** @type {Box | null} */ box) => box && flame.layout.rows[box.depth]?.find((it) => it.box === box);
  const here = slotOf(boxAt(root, flame.cursor)) ?? layout.rows[flame.zoomed.depth][0];
  const row = layout.rows[here.box.depth];
  /** @type {Record<string, () => Slot | null | undefined>} */
  const moves = {
    ArrowUp: () => slotOf(here.box.parent),
    ArrowDown: () => layout.rows[here.box.depth + 1]?.find((it) => it.box.parent === here.box),
    ArrowLeft: () => row[row.indexOf(here) - 1],
    ArrowRight: () => row[row.indexOf(here) + 1],
    Enter: () => (zoomTo(here.box), slotOf(here.box)),
  };
  if (!Object.hasOwn(moves, event.key)) return;
  event.preventDefault();
  const next = moves[event.key]() ?? here;
  flame.cursor = pathTo(next.box);
  pointAt(next);
}

export function setUpFlame() {
  const scroller = byId("flame");
  scroller.addEventListener("scroll", repaintFlame);
  scroller.addEventListener("mousemove", (event) => pointAt(slotUnder(event), event));
  scroller.addEventListener("keydown", steerFlame);
  ["mouseleave", "blur"].forEach((type) => scroller.addEventListener(type, () => pointAt(null)));
  scroller.addEventListener("click", (event) => {
    const slot = slotUnder(event);
    if (slot) zoomTo(slot.box);
  });
  new ResizeObserver(renderFlame).observe(scroller);
  byId("top-down").addEventListener("click", () => state.bottomUp && update({ bottomUp: false, zoom: "" }));
  byId("bottom-up").addEventListener("click", () => state.bottomUp || update({ bottomUp: true, zoom: "" }));
  byId("reset-zoom").addEventListener("click", () => update({ zoom: "" }));
  byId("search").addEventListener("input", () => update({ search: field("search").value }, false));
}
