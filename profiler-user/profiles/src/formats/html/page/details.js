// The chosen function, with its callers and callees.

import { nameLines, origin, tinted, valueTable } from "./describe.js";
import { button, byId, fill, make } from "./dom.js";
import { nameButton, nameRoom } from "./functions.js";
import { sourceButton } from "./source.js";
import { shown, state, update } from "./state.js";
import { neighbours, symbolOf } from "./tree.js";
import { amount, percent, signed } from "./units.js";

const SHOWN_NEIGHBOURS = 50;
/** What a neighbour's figures and the panel's padding take, by layout.css. */
const NEIGHBOUR_FIGURES_WIDTH = 166;

/** @typedef {{own: number[], total: number[], callers: Neighbour[], callees: Neighbour[]}} Details Pairs are now and before. */

/**
 * @param {Tree} tree
 * @param {number} chosen
 * @returns {Details}
 */
function detailsOfTree(tree, chosen) {
  const sides = [tree.now, tree.before];
  const [own, total] = [sides.map((side) => side.functionOwn[chosen]), sides.map((side) => side.functionTotal[chosen])];
  return { own, total, callers: neighbours(tree, chosen, "callers"), callees: neighbours(tree, chosen, "callees") };
}

/**
 * @param {Neighbours[]} sides
 * @param {number} factor
 * @returns {Details}
 */
function detailsOfAnswers([now, before], factor) {
  const joined = (/** @type {"callers" | "callees"} */ direction) => {
    const [later, earlier] = [new Map(now[direction]), new Map(before?.[direction])];
    const keys = [...new Set([...later.keys(), ...earlier.keys()])];
    return keys.map((key) => ({ symbol: symbolOf(key.split("\t")), now: later.get(key) ?? 0, before: (earlier.get(key) ?? 0) * factor }));
  };
  const [own, total] = [[now.own, (before?.own ?? 0) * factor], [now.total, (before?.total ?? 0) * factor]];
  return { own, total, callers: joined("callers"), callees: joined("callees") };
}

/**
 * @param {Tree} tree
 * @param {Details} details
 * @param {"callers" | "callees"} direction
 */
function neighbourList(tree, details, direction) {
  const [found, { unit }] = [details[direction].sort((a, b) => b.now + b.before - a.now - a.before), tree.graph.measure];
  const fits = nameRoom(byId("details").clientWidth - NEIGHBOUR_FIGURES_WIDTH);
  const rows = found.slice(0, SHOWN_NEIGHBOURS).map(({ symbol, now, before }) => {
    const last = tree.baseGraph ? tinted(now - before, signed(now - before, unit)) : make("span.muted", percent(now, details.total[0]));
    return make("li", nameButton(symbol, fits), make("span", amount(now, unit)), last);
  });
  const rest = found.length - rows.length;
  const note = (!found.length || rest > 0) && make("li.muted", rest ? `and ${rest} more` : "None");
  return [make("h3", direction === "callers" ? "Called by" : "Calls"), make(`ul.${direction}`, ...rows, note)];
}

export function renderDetails() {
  const [{ tree, exact }, panel] = [shown, byId("details")];
  panel.hidden = !tree || !state.chosen;
  if (!tree || !state.chosen) return;
  const chosen = tree.symbols.findIndex((it) => it.key === state.chosen);
  const symbol = tree.symbols[chosen] ?? symbolOf(state.chosen.split("\t"));
  const [heading, wholeName] = nameLines(symbol.name, "h2");
  const head = [make("div.title", heading, button("icon", "Close", () => update({ chosen: "" }), "×")), wholeName, origin(symbol)];
  const answers = exact?.chosen?.key === state.chosen ? exact.chosen.sides : null;
  const details = tree.graph.is_thinned ? answers && detailsOfAnswers(answers, tree.factor) : detailsOfTree(tree, chosen);
  if (!details?.total.some(Boolean)) {
    fill(panel, [...head, make("p.muted", details ? "It has no samples in this selection." : "Counting…")]);
    return;
  }
  const values = valueTable(tree, [
    ["Total", details.total[0], details.total[1]],
    ["Self", details.own[0], details.own[1]],
  ]);
  fill(panel, [...head, values, sourceButton(symbol), ...neighbourList(tree, details, "callers"), ...neighbourList(tree, details, "callees")]);
}
