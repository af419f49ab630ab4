// Folded stacks and SVG, for a page that has no server to write them.

import { layOut, topDown } from "./boxes.js";
import { frameColour } from "./colours.js";
import { amount, percent } from "./units.js";

const SVG_WIDTH = 1200;
const SVG_ROW = 18;
const SVG_LETTER = 7.3;

/**
 * @param {Columns} tree
 * @param {Row[]} rows
 */
export function foldedFile(tree, rows) {
  const names = tree.symbols.map(([kind, , name]) => name.replaceAll(";", ":") + (kind === "k" ? "_[k]" : ""));
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { node, count } of rows) {
    const stack = [];
    for (let at = node; at; at = tree.parent[at]) stack.push(names[tree.symbol[at]]);
    const line = stack.reverse().join(";") || "[unknown]";
    counts.set(line, (counts.get(line) ?? 0) + count);
  }
  return new Blob([...counts.keys()].sort().map((line) => `${line} ${counts.get(line)}\n`));
}

/** @param {Tree} tree */
export function svgFile(tree) {
  /** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => Element} */
  const shape = (tag, attributes, ...children) => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
    element.append(...children);
    return element;
  };
  const { rows } = layOut(topDown(tree), SVG_WIDTH);
  const size = { width: SVG_WIDTH, height: rows.length * SVG_ROW };
  const svg = shape("svg", { ...size, "font-family": "monospace", "font-size": 12 }, shape("rect", { ...size, fill: "#fff" }));
  for (const { box, x, width } of rows.flat()) {
    const [y, letters, room] = [box.depth * SVG_ROW, [...box.symbol.name], Math.floor((width - 6) / SVG_LETTER)];
    const label = letters.length <= room ? box.symbol.name : room < 3 ? "" : `${letters.slice(0, room - 1).join("")}…`;
    const title = `${box.symbol.name} (${amount(box.total, tree.graph.measure.unit)}, ${percent(box.total, tree.now.total[0])})`;
    const place = { x: x.toFixed(1), y, width: Math.max(0.5, width - 1).toFixed(1), height: SVG_ROW - 1 };
    const rectangle = shape("rect", { ...place, fill: frameColour(box.symbol, false) });
    svg.append(shape("g", {}, shape("title", {}, title), rectangle, shape("text", { x: (x + 3).toFixed(1), y: y + 13 }, label)));
  }
  return new Blob([new XMLSerializer().serializeToString(svg)]);
}
