// A function in words: for the tooltip, the table and the details.

import { KINDS, kindColour } from "./colours.js";
import { make, swatch } from "./dom.js";
import { shortName } from "./names.js";
import { figures } from "./tooltip.js";
import { amount, growth, percent, scaledBy, signed } from "./units.js";

const HEADING_LETTERS = 120;
const MAX_TIP_LETTERS = 600;

/**
 * A name for a heading and, if that had to be shortened, the whole one.
 * @param {string} name
 * @param {string} heading Its tag and classes.
 */
export function nameLines(name, heading, letters = Infinity) {
  const short = shortName(name, HEADING_LETTERS);
  const cut = (/** @type {string} */ text) => (text.length > letters ? `${text.slice(0, letters)}…` : text);
  return [make(heading, cut(short)), short !== name && make("div.origin.whole", cut(name))];
}

/**
 * @param {Sym} symbol
 * @param {number} line
 */
export function origin({ kind, binary, file }, line = 0) {
  const parts = [KINDS[kind]?.name, binary, file && (line ? `${file}:${line}` : file)].filter(Boolean);
  return parts.length > 0 && make("div.origin", swatch(kindColour(kind)), parts.join(" · "));
}

/**
 * @param {number} change
 * @param {string} text
 */
export function tinted(change, text) {
  return make(change >= 0.5 ? "span.more" : change <= -0.5 ? "span.less" : "span.muted", text);
}

/**
 * @param {Tree} tree
 * @param {[string, number, number][]} rows A label, the value, and the value before.
 */
export function valueTable(tree, rows) {
  const { unit } = tree.graph.measure;
  if (!tree.baseGraph) {
    return figures(rows.map(([label, now]) => [label, amount(now, unit), make("span.muted", percent(now, tree.now.total[0]))]));
  }
  const compared = rows.map(([label, now, before]) => {
    const changes = [signed(now - before, unit), growth(before, now)].map((text) => tinted(now - before, text));
    return [label, amount(before, unit), amount(now, unit), ...changes];
  });
  return figures([["", ...[`Before ${scaledBy(tree.factor)}`.trim(), "After", "Change", ""].map((it) => make("span.muted", it))], ...compared]);
}

/**
 * @param {Tree} tree
 * @param {Box} box
 * @param {boolean} isBottomUp
 * @returns {Child[]}
 */
export function boxTip(tree, box, isBottomUp) {
  /** @type {[string, number, number][]} */
  const rows = [["Total", box.total, box.totalBefore], ["Self", box.own, box.ownBefore]];
  if (isBottomUp && box.parent) rows.splice(0, 2, [box.depth === 1 ? "Self" : "On this path", box.total, box.totalBefore]);
  const hidden = box.hidden >= 1 && `${amount(box.hidden, tree.graph.measure.unit)} is in stacks too small to draw`;
  return [...nameLines(box.symbol.name, "div.name", MAX_TIP_LETTERS), origin(box.symbol, box.line), valueTable(tree, rows), hidden && make("div.origin", hidden)];
}
