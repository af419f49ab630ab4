// Folded stacks and SVG, for a page that has no server to write them.

import { bottomUp, boxAt, layOut, topDown } from "./boxes.js";
import { changeColour, frameColour } from "./colours.js";
import { shortName } from "./names.js";
import { amount, growth, percent, rounding } from "./units.js";

const SVG_WIDTH = 1200;
const SVG_ROW = 18;
const SVG_LETTER = 7.3;

/**
 * The counts are those that `profiler convert` gives: samples or periods of time where there are any, and else the values.
 * @param {Columns} tree
 * @param {FileContent} content
 */
export function foldedFile(tree, { profile, measure, now, before }) {
  const isTime = measure.unit === "nanoseconds";
  const isCounted = (isTime || measure.name === "samples") && profile.count_column !== null && measure === profile.sample_types.at(-1) && !profile.has_mixed_rates;
  const period = (isTime && profile.period_ns) || 1;
  // Readers take a number at the end of a name for a count.
  const harmless = (/** @type {string} */ name) => name.replaceAll(";", ":").replace(/ (?=[\d.]*$)/, "_");
  const names = tree.symbols.map(([kind, , name]) => harmless(name) + (kind === "k" ? "_[k]" : ""));
  const sides = before ? [before, now] : [now];
  /** @type {Map<string, number[]>} */
  const counts = new Map();
  sides.forEach((rows, side) => {
    for (const { node, count, value } of rows) {
      const stack = [];
      for (let at = node; at; at = tree.parent[at]) stack.push(names[tree.symbol[at]]);
      const line = stack.reverse().join(";") || "[unknown]";
      const sums = counts.get(line) ?? sides.map(() => 0);
      sums[side] += isCounted ? count : value / period;
      counts.set(line, sums);
    }
  });
  const roundings = sides.map(rounding);
  return new Blob([...counts.keys()].sort().map((line) => `${line} ${counts.get(line)?.map((sum, side) => roundings[side](sum)).join(" ")}\n`));
}

/**
 * @param {Tree} tree
 * @param {GraphView} view
 * @param {string[]} notes Those that say how values were scaled head the graph.
 */
export function svgFile(tree, { isBottomUp, zoom }, notes) {
  /** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => Element} */
  const shape = (tag, attributes, ...children) => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
    element.append(...children);
    return element;
  };
  const { rows } = layOut(boxAt((isBottomUp ? bottomUp : topDown)(tree), zoom), SVG_WIDTH);
  const heading = notes.filter((note) => note.startsWith("scaled: "));
  const size = { width: SVG_WIDTH, height: (heading.length + rows.length) * SVG_ROW };
  const svg = shape("svg", { ...size, "font-family": "monospace", "font-size": 12 }, shape("rect", { ...size, fill: "#fff" }));
  svg.append(...heading.map((note, row) => shape("text", { x: 3, y: row * SVG_ROW + 13 }, note)));
  const { unit } = tree.graph.measure;
  for (const { box, x, width } of rows.flat()) {
    const [{ symbol, total, totalBefore }, y] = [box, (heading.length + box.depth) * SVG_ROW];
    const room = Math.floor((width - 6) / SVG_LETTER);
    const letters = [...shortName(symbol.name, room)];
    const label = letters.length <= room ? letters.join("") : room < 3 ? "" : `${letters.slice(0, room - 1).join("")}…`;
    const figures = tree.baseGraph
      ? `${amount(totalBefore, unit)} → ${amount(total, unit)}, ${growth(totalBefore, total)}`
      : `${amount(total, unit)}, ${percent(total, tree.now.total[0])}`;
    const title = `${symbol.name} (${figures})`;
    const place = { x: x.toFixed(1), y, width: Math.max(0.5, width - 1).toFixed(1), height: SVG_ROW - 1 };
    const rectangle = shape("rect", { ...place, fill: tree.baseGraph ? changeColour(totalBefore, total, false) : frameColour(symbol, false) });
    svg.append(shape("g", {}, shape("title", {}, title), rectangle, shape("text", { x: (x + 3).toFixed(1), y: y + 13 }, label)));
  }
  return new Blob([new XMLSerializer().serializeToString(svg)]);
}
