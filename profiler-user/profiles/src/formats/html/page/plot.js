// Draws the parts of a chart over time.

import { themed } from "./colours.js";
import { amount, clock, day } from "./units.js";

/** Left of the plot, for the scale. layout.css has the same. */
export const GUTTER = 46;
const TIME_STEPS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];
const DAY_MS = 864e5;

/**
 * Draws a lane's lines and labels, and returns the rate at its top.
 * @param {Pen} pen
 * @param {number} width
 * @param {Lane} lane
 * @param {number} highest
 * @param {string} unit
 */
export function drawScale(pen, width, { top, height }, highest, unit) {
  const one = unit === "nanoseconds" ? 1e9 : 1;
  const wanted = (highest || one) / one;
  const power = 10 ** Math.floor(Math.log10(wanted));
  const most = power * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((step) => step * power >= wanted) ?? 10);
  pen.textAlign = "right";
  for (const share of height > 50 ? [0, 0.5, 1] : [0, 1]) {
    const y = Math.round(top + height * (1 - share));
    pen.fillStyle = themed("line");
    pen.fillRect(GUTTER, y, width - GUTTER, 1);
    pen.fillStyle = themed("muted");
    pen.fillText(one > 1 ? String(Number((most * share).toPrecision(2))) : amount(most * share, unit), GUTTER - 7, y, GUTTER - 8);
  }
  return most * one;
}

/**
 * @param {Pen} pen
 * @param {number} width
 * @param {number} y
 * @param {Span} range
 */
export function drawTimes(pen, width, y, [from, to]) {
  const least = ((to - from) * 95) / Math.max(1, width - GUTTER);
  const step = 1000 * (TIME_STEPS.find((it) => it * 1000 >= least) ?? Math.ceil(least / DAY_MS) * 86_400);
  const zone = new Date(from).getTimezoneOffset() * 60_000;
  pen.textAlign = "center";
  pen.fillStyle = themed("muted");
  for (let time = Math.ceil((from - zone) / step) * step + zone; time <= to; time += step) {
    const x = GUTTER + ((time - from) / (to - from)) * (width - GUTTER);
    if (x < width - 26) pen.fillText((time - zone) % DAY_MS ? clock(time, step) : day(time), x, y);
  }
}

/**
 * Traces the steps of `rates`. Where there is no window, they drop to the floor, or leave a gap if `isLine`.
 * @param {number} width
 * @param {Lane} lane
 * @param {number} most
 * @param {number[]} rates
 * @param {boolean[]} covered
 */
export function steps(width, { top, height }, most, rates, covered, isLine = false) {
  const [path, floor, size] = [new Path2D(), top + height, (width - GUTTER) / rates.length];
  if (!isLine) path.moveTo(GUTTER, floor);
  rates.forEach((value, at) => {
    if (isLine && !covered[at]) return;
    const y = floor - Math.round(Math.min(1, Math.max(0, value / most)) * height * devicePixelRatio) / devicePixelRatio;
    path[isLine && !covered[at - 1] ? "moveTo" : "lineTo"](Math.round(GUTTER + at * size), y);
    path.lineTo(Math.round(GUTTER + (at + 1) * size), y);
  });
  if (!isLine) path.lineTo(width, floor);
  return path;
}

/**
 * @param {Pen} pen
 * @param {string} colour
 */
export function hatching(pen, colour) {
  const tile = new OffscreenCanvas(5, 5);
  const tilePen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
  tilePen.fillStyle = colour;
  for (let at = 0; at < 5; at++) tilePen.fillRect(at, 4 - at, 1.4, 1);
  return pen.createPattern(tile, "repeat") ?? colour;
}
