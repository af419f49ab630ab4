// The chosen function, with its callers and callees.

import { origin, tinted, valueTable } from "./describe.js";
import { button, byId, fill, make } from "./dom.js";
import { nameButton, nameRoom } from "./functions.js";
import { shown, state, update } from "./state.js";
import { neighbours, symbolOf } from "./tree.js";
import { amount, percent, signed } from "./units.js";

const SHOWN_NEIGHBOURS = 50;

/**
 * @param {Tree} tree
 * @param {number} chosen
 * @param {"callers" | "callees"} direction
 */
function neighbourList(tree, chosen, direction) {
  const [found, { unit }] = [neighbours(tree, chosen, direction), tree.graph.measure];
  const letters = nameRoom() + 16;
  const rows = found.slice(0, SHOWN_NEIGHBOURS).map(({ symbol, now, before }) => {
    const last = tree.baseGraph ? tinted(now - before, signed(now - before, unit)) : make("span.muted", percent(now, tree.now.functionTotal[chosen]));
    return make("li", nameButton(symbol, letters), make("span", amount(now, unit)), last);
  });
  const rest = found.length - rows.length;
  const note = (!found.length || rest > 0) && make("li.muted", rest ? `and ${rest} more` : "None");
  return [make("h3", direction === "callers" ? "Called by" : "Calls"), make(`ul.${direction}`, ...rows, note)];
}

export function renderDetails() {
  const [{ tree }, panel] = [shown, byId("details")];
  panel.hidden = !tree || !state.chosen;
  if (!tree || !state.chosen) return;
  const chosen = tree.symbols.findIndex((it) => it.key === state.chosen);
  const symbol = tree.symbols[chosen] ?? symbolOf(state.chosen.split("\t"));
  const head = make("div.title", make("h2", symbol.name), button("icon", "Close", () => update({ chosen: "" }), "×"));
  const { now, before } = tree;
  if (!now.functionTotal[chosen] && !before.functionTotal[chosen]) {
    fill(panel, [head, origin(symbol), make("p.muted", "It has no samples in this selection.")]);
    return;
  }
  const values = valueTable(tree, [
    ["Total", now.functionTotal[chosen], before.functionTotal[chosen]],
    ["Self", now.functionOwn[chosen], before.functionOwn[chosen]],
  ]);
  fill(panel, [head, origin(symbol), values, ...neighbourList(tree, chosen, "callers"), ...neighbourList(tree, chosen, "callees")]);
}
