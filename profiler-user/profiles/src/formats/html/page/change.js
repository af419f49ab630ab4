// Finds when a timeline changed, and in which function.

import { isFunction } from "./tree.js";

/** A step counts if it is this many standard errors high, and this share of the mean of all series together. */
const CLEAR_STEP = 3.5;
const LEAST_STEP = 0.02;

/**
 * For a step before each value, how much it takes from the sum of squares. All are 0 unless the best step stands out
 * from the series' own noise. A step near either end explains little of the variance, so that cannot be the test.
 * @param {number[]} values
 * @param {number} windows How many of the values are independent, since a window fills several columns.
 * @param {number} least The lowest step that counts.
 */
function stepGains(values, windows, least) {
  const [count, mean] = [values.length, values.reduce((sum, value) => sum + value, 0) / values.length];
  let [excess, squares] = [0, 0];
  const gains = values.map((value, passed) => {
    const gain = passed ? (excess ** 2 * count) / (passed * (count - passed)) : 0;
    excess += value - mean;
    squares += (value - mean) ** 2;
    return gain;
  });
  const best = Math.max(...gains);
  const at = gains.indexOf(best);
  const height = Math.sqrt((best * count) / (at * (count - at)));
  const noise = (squares - best) / Math.max(1, Math.min(windows, count) - 2);
  return height > least && best > CLEAR_STEP ** 2 * noise ? gains : gains.fill(0);
}

/**
 * The share of the way across at which one step fits the series best, by least squares.
 * @param {Timeline} timeline
 * @returns {number | null} None if no step stands out.
 */
export function changePoint({ series, rest, covered, windows }) {
  const columns = [...covered.keys()].filter((at) => covered[at]);
  const all = [...series, rest].map(({ rates }) => columns.map((at) => rates[at]));
  const mean = all.flat().reduce((sum, value) => sum + Math.abs(value), 0) / columns.length;
  const bySeries = all.map((values) => stepGains(values, windows, LEAST_STEP * mean));
  const gains = columns.map((_, at) => bySeries.reduce((sum, own) => sum + own[at], 0));
  const best = Math.max(0, ...gains);
  return best > 0 ? columns[gains.indexOf(best)] / covered.length : null;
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
