// Paints the rows of a flame graph that are in view.

import { changeColour, frameColour, themed } from "./colours.js";
import { fittingName } from "./names.js";
import { shown } from "./state.js";
import { amount, signed } from "./units.js";

export const ROW_HEIGHT = 20;
const LABEL_PADDING = 5;

/**
 * @param {Pen} pen
 * @param {string} name
 * @param {number} room
 */
function fitted(pen, name, room) {
  const fits = (/** @type {string} */ form) => form.length * 3 < room && pen.measureText(form).width <= room;
  const text = fittingName(name, fits);
  if (fits(text)) return text;
  let letters = [...text.slice(0, room / 4)];
  for (let width; (width = pen.measureText(`${letters.join("")}…`).width) > room && letters.length; ) {
    letters = letters.slice(0, Math.floor((letters.length * room) / width));
  }
  return letters.length > 1 ? `${letters.join("")}…` : "";
}

/**
 * @param {Pen} pen
 * @param {Tree} tree
 * @param {{rows: Slot[][], slivers: Slot[][]}} layout
 * @param {{top: number, height: number, zoomed: Box, chosen: string}} view
 */
export function paintFlame(pen, tree, { rows, slivers }, { top, height, zoomed, chosen }) {
  const [ink, faintInk, dimmed, sliver, outline] = ["flame-ink", "muted", "dimmed", "sliver", "ink"].map(themed);
  /** @type {Map<Sym, string>} */
  const colours = new Map();
  const colourOf = (/** @type {Box} */ { symbol, total, totalBefore }) => {
    if (tree.baseGraph) return changeColour(totalBefore, total);
    return colours.get(symbol) ?? colours.set(symbol, frameColour(symbol)).get(symbol) ?? "";
  };
  const { unit } = tree.graph.measure;
  pen.strokeStyle = outline;
  for (let depth = Math.floor(top / ROW_HEIGHT); depth * ROW_HEIGHT < top + height; depth++) {
    const y = depth * ROW_HEIGHT - Math.round(top);
    pen.fillStyle = sliver;
    slivers[depth]?.forEach(({ x, width }) => pen.fillRect(x, y, Math.max(1, width - 1), ROW_HEIGHT - 1));
    for (const { box, x, width } of rows[depth] ?? []) {
      const isDimmed = Boolean(shown.matches && !shown.matches.keys.has(box.symbol.key));
      const left = Math.round(x);
      const size = Math.max(1, Math.round(x + width) - left - 1);
      pen.globalAlpha = depth < zoomed.depth ? 0.45 : 1;
      pen.fillStyle = isDimmed ? dimmed : colourOf(box);
      if (size < 12) {
        pen.fillRect(left, y, size, ROW_HEIGHT - 1);
      } else {
        pen.beginPath();
        pen.roundRect(left, y, size, ROW_HEIGHT - 1, 3);
        pen.fill();
      }
      pen.globalAlpha = 1;
      if (box.symbol.key === chosen) pen.strokeRect(left + 0.5, y + 0.5, size - 1, ROW_HEIGHT - 2);
      if (size < 28) continue;
      const value = tree.baseGraph ? signed(box.total - box.totalBefore, unit) : amount(box.total, unit);
      const label = fitted(pen, box.symbol.name, size - 2 * LABEL_PADDING);
      pen.fillStyle = isDimmed ? faintInk : ink;
      pen.fillText(label, left + LABEL_PADDING, y + ROW_HEIGHT / 2);
      const end = size > 110 ? LABEL_PADDING + pen.measureText(label).width + 8 : size;
      if (end + 60 > size || value === "0") continue;
      pen.globalAlpha = 0.6;
      pen.fillText(value, left + end, y + ROW_HEIGHT / 2);
      pen.globalAlpha = 1;
    }
  }
}
