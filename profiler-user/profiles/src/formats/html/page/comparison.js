// Comparing two ranges or two sources.

import { snapped } from "./brush.js";
import { changePoint, suspect } from "./change.js";
import { tinted } from "./describe.js";
import { byId, field, fill, make, setOptions, setPressed } from "./dom.js";
import { nameButton, nameRoom } from "./functions.js";
import { renderMessages } from "./header.js";
import { BY_FUNCTION, hasTimeline, isComparing, scaling, shown, state, timelineQuery, update } from "./state.js";
import { amount, growth, isLevel, rate, scaledBy, signed, spanText } from "./units.js";

/** The widest that the button of the function that stands out gets, by layout.css. */
const SUSPECT_WIDTH = 280;

/** The share of the way across the timeline at which half of the recorded time has passed. */
function middleOfWindows() {
  const covered = shown.timeline?.covered ?? [];
  const columns = [...covered.keys()].filter((at) => covered[at]);
  return columns.length ? columns[columns.length >> 1] / covered.length : 0.5;
}

/**
 * Where on the timeline to cut it. Time can move from one function to another and leave every series as it was.
 * @param {Source} source
 */
async function clearestStep(source) {
  const { range, timeline } = shown;
  const step = timeline && changePoint(timeline);
  if (step !== null || state.by === BY_FUNCTION) return step;
  return changePoint(await source.timeline(timelineQuery(range), BY_FUNCTION, AbortSignal.timeout(120_000)));
}

/**
 * @param {number} share Where to cut the timeline, if no range is chosen.
 * @returns {Partial<State> | null}
 */
function usualComparison(share = middleOfWindows()) {
  const [{ range, overview }, { selection }] = [shown, state];
  const [before, after] = overview?.sources ?? [];
  if (after && !(hasTimeline() && (selection || overview?.can_grow))) return { before, after };
  if (!range || !hasTimeline()) return null;
  if (!selection) {
    const cut = snapped(range[0], range[0] + share * (range[1] - range[0]))[1];
    return cut < range[1] ? { view: range, base: [range[0], cut], selection: [cut, range[1]] } : null;
  }
  // The same length of time just before it, or else just after.
  const [[from, to], [first, last]] = [selection, overview?.extent ?? range];
  if (from > first) return { base: [Math.max(first, 2 * from - to), from] };
  return to < last ? { base: [to, Math.min(last, 2 * to - from)] } : null;
}

/** @param {Source} source */
async function toggleComparison(source) {
  if (isComparing()) return update({ base: null, before: "", after: "", scale: "", sort: "" });
  let step = null;
  if (usualComparison()?.selection) {
    document.body.setAttribute("aria-busy", "true");
    try {
      step = await clearestStep(source);
    } catch (error) {
      shown.error = `cannot find what changed: ${/** @type {Error} */ (error).message}`;
      return renderMessages();
    } finally {
      document.body.setAttribute("aria-busy", "false");
    }
  }
  update({ sort: "", after: "", ...usualComparison(step ?? undefined) });
}

/** @type {(graph: Graph, total: number) => Child[]} */
function sideSummary({ measure, windows, duration_ns, from_ms, to_ms }, total) {
  if (!windows) return [make("span.muted", "nothing was recorded")];
  const perSecond = duration_ns > 0 && !isLevel(measure.name) && ` · ${rate((total * 1e9) / duration_ns, measure)}`;
  return [from_ms > 0 && make("span.muted", spanText([from_ms, to_ms], shown.range)), make("b", amount(total, measure.unit), perSecond)];
}

export function renderComparison() {
  const [{ tree }, sources] = [shown, shown.overview?.sources ?? []];
  setPressed("compare", isComparing());
  field("compare").disabled = !isComparing() && !usualComparison();
  byId("comparison").hidden = !isComparing();
  if (!tree?.baseGraph) return;
  for (const side of /** @type {const} */ (["before", "after"])) {
    const names = [...new Set([...(state.base || !state[side] ? [""] : []), ...sources, state[side]])];
    setOptions(`${side}-source`, names.map((name) => [name, name || "all sources"]), state[side]);
    byId(`${side}-source`).hidden = sources.length < 2 && !state[side];
  }
  const [before, now] = [tree.before.total[0], tree.now.total[0]];
  fill(byId("before-summary"), sideSummary(tree.baseGraph, before / tree.factor));
  fill(byId("after-summary"), sideSummary(tree.graph, now));
  fill(byId("change"), [scaling() !== "share" && tinted(now - before, growth(before, now))]);
  byId("scaled").textContent = tree.factor === 1 ? "" : `Before ${scaledBy(tree.factor)}`;
  const found = suspect(tree);
  const fits = nameRoom(Math.min(SUSPECT_WIDTH, innerWidth / 2), "600 13px");
  fill(byId("suspect"), found ? [make("span.muted", "Stands out"), nameButton(found.symbol, fits), tinted(1, signed(found.grown, tree.graph.measure.unit))] : []);
  const byRate = tree.graph.duration_ns && tree.baseGraph.duration_ns && !isLevel(tree.graph.measure.name) ? [["rate", "per second"]] : [];
  setOptions("scale", [...byRate, ["total", "as totals"], ["share", "as shares"]], scaling());
}

/** @param {Source} source */
export function setUpComparison(source) {
  byId("compare").addEventListener("click", () => toggleComparison(source));
  byId("scale").addEventListener("change", () => update({ scale: field("scale").value }));
  byId("before-source").addEventListener("change", () => update({ before: field("before-source").value }));
  byId("after-source").addEventListener("change", () => update({ after: field("after-source").value }));
  byId("swap").addEventListener("click", () => {
    const ranges = state.base && { base: state.selection ?? shown.range, selection: state.base };
    update({ before: state.after, after: state.before, ...ranges });
  });
}
