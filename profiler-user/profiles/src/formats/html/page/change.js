// Finds when a timeline changed, and in which function.

import { isFunction } from "./tree.js";

/** A step must explain this share of the variance, or it is noise. */
const CLEAR_STEP = 0.25;

/**
 * The share of the way across at which one step fits the series best, by least squares.
 * @param {Timeline} timeline
 * @returns {number | null} None if no step stands out.
 */
export function changePoint({ series, rest, covered }) {
  const columns = [...covered.keys()].filter((at) => covered[at]);
  const gains = columns.map(() => 0);
  let variance = 0;
  for (const { rates } of [...series, rest]) {
    const mean = columns.reduce((sum, at) => sum + rates[at], 0) / columns.length;
    let excess = 0;
    columns.forEach((at, passed) => {
      if (passed) gains[passed] += excess ** 2 / passed + excess ** 2 / (columns.length - passed);
      excess += rates[at] - mean;
      variance += (rates[at] - mean) ** 2;
    });
  }
  const best = Math.max(0, ...gains);
  // Rounding alone makes a flat series differ by a little.
  const size = [...series, rest].reduce((sum, { rates }) => sum + Math.max(...rates) ** 2, 0);
  return best > CLEAR_STEP * variance && best > size / 100 ? columns[gains.indexOf(best)] / covered.length : null;
}

/**
 * The function with the most growth, weighed by how much more of its time is new than of the whole. Its callers
 * have more old time, and its callees less of the growth. None if all grew alike, or little.
 * @param {Tree} tree
 */
export function suspect({ symbols, now, before }) {
  const newShare = (/** @type {number} */ after, /** @type {number} */ earlier) => (after > 0 ? Math.max(0, 1 - earlier / after) : 0);
  const usual = newShare(now.total[0], before.total[0]);
  let best = null;
  for (const [at, symbol] of symbols.entries()) {
    const grown = now.functionTotal[at] - before.functionTotal[at];
    const lead = (newShare(now.functionTotal[at], before.functionTotal[at]) - usual) / (1 - usual);
    const standsOut = isFunction(symbol) && grown > now.total[0] / 20 && lead > 0.2;
    if (standsOut && grown * lead > (best?.score ?? 0)) best = { symbol, grown, score: grown * lead };
  }
  return best;
}
