// Comparing two ranges or two sources.

import { snapped } from "./brush.js";
import { changePoint, suspect } from "./change.js";
import { tinted } from "./describe.js";
import { byId, field, fill, make, setOptions, setPressed } from "./dom.js";
import { nameButton } from "./functions.js";
import { hasTimeline, isComparing, scaling, shown, state, update } from "./state.js";
import { amount, growth, rate, signed, spanText } from "./units.js";

/** @returns {Partial<State> | null} */
function usualComparison() {
  const [{ range, overview }, { selection }] = [shown, state];
  const [before, after] = overview?.sources ?? [];
  if (after && !(hasTimeline() && (selection || overview?.can_grow))) return { before, after };
  if (!range || !hasTimeline()) return null;
  if (!selection) {
    const share = (shown.timeline && changePoint(shown.timeline)) ?? 0.5;
    const middle = snapped(range[0], range[0] + share * (range[1] - range[0]))[1];
    return middle < range[1] ? { view: range, base: [range[0], middle], selection: [middle, range[1]] } : null;
  }
  // The same length of time just before it, or else just after.
  const [[from, to], [first, last]] = [selection, overview?.extent ?? range];
  if (from > first) return { base: [Math.max(first, 2 * from - to), from] };
  return to < last ? { base: [to, Math.min(last, 2 * to - from)] } : null;
}

export function toggleComparison() {
  update(isComparing() ? { base: null, before: "", after: "", scale: "", sort: "" } : { sort: "", ...usualComparison() });
}

/** @type {(graph: Graph, total: number) => Child[]} */
function sideSummary({ measure, windows, duration_ns, from_ms, to_ms }, total) {
  if (!windows) return [make("span.muted", "nothing was recorded")];
  const perSecond = duration_ns > 0 && ` · ${rate((total * 1e9) / duration_ns, measure.unit)}`;
  return [from_ms > 0 && make("span.muted", spanText([from_ms, to_ms], shown.range)), make("b", amount(total, measure.unit), perSecond)];
}

export function renderComparison() {
  const [{ tree }, sources] = [shown, shown.overview?.sources ?? []];
  setPressed("compare", isComparing());
  field("compare").disabled = !isComparing() && !usualComparison();
  byId("comparison").hidden = !isComparing();
  if (!tree?.baseGraph) return;
  for (const side of /** @type {const} */ (["before", "after"])) {
    setOptions(`${side}-source`, [...(state.base ? [["", "all sources"]] : []), ...sources.map((it) => [it, it])], state[side]);
    byId(`${side}-source`).hidden = sources.length < 2;
  }
  const [before, now] = [tree.before.total[0], tree.now.total[0]];
  fill(byId("before-summary"), sideSummary(tree.baseGraph, before / tree.factor));
  fill(byId("after-summary"), sideSummary(tree.graph, now));
  fill(byId("change"), [scaling() !== "share" && tinted(now - before, growth(before, now))]);
  const found = suspect(tree);
  fill(byId("suspect"), found ? [make("span.muted", "Stands out"), nameButton(found.symbol, 32), tinted(1, signed(found.grown, tree.graph.measure.unit))] : []);
  const byRate = tree.graph.duration_ns && tree.baseGraph.duration_ns ? [["rate", "per second"]] : [];
  setOptions("scale", [...byRate, ["total", "as totals"], ["share", "as shares"]], scaling());
}

export function setUpComparison() {
  byId("compare").addEventListener("click", toggleComparison);
  byId("scale").addEventListener("change", () => update({ scale: field("scale").value }));
  byId("before-source").addEventListener("change", () => update({ before: field("before-source").value }));
  byId("after-source").addEventListener("change", () => update({ after: field("after-source").value }));
  byId("swap").addEventListener("click", () => {
    const ranges = state.base && { base: state.selection ?? shown.range, selection: state.base };
    update({ before: state.after, after: state.before, ...ranges });
  });
}
