import { byId, fill, make } from "./dom.js";

const TIP_GAP = 14;

/**
 * Beside a point, on whichever side has room.
 * @param {{clientX: number, clientY: number}} point
 * @param {Child[]} content
 */
export function showTip({ clientX, clientY }, content) {
  const tip = fill(byId("tip"), content);
  tip.hidden = false;
  const { width, height } = tip.getBoundingClientRect();
  const left = clientX + TIP_GAP + width < innerWidth ? clientX + TIP_GAP : clientX - TIP_GAP - width;
  const top = clientY + TIP_GAP + height < innerHeight ? clientY + TIP_GAP : clientY - TIP_GAP - height;
  tip.style.translate = `${Math.round(Math.max(4, left))}px ${Math.round(Math.max(4, top))}px`;
}

export function hideTip() {
  byId("tip").hidden = true;
}

/** @param {Child[][]} rows Each is a label and its figures. */
export function figures(rows) {
  return make("table.figures", ...rows.map(([label, ...cells]) => make("tr", make("th", label), ...cells.map((it) => make("td", it)))));
}
