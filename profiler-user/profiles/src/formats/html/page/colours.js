// The canvases' colours. Those of the rest are in theme.css.

/** @type {Record<string, {name: string, hues: Span, strength: number}>} */
export const KINDS = {
  p: { name: "process", hues: [248, 262], strength: 0.8 },
  n: { name: "native", hues: [12, 36], strength: 1 },
  k: { name: "kernel", hues: [198, 216], strength: 0.9 },
  j: { name: "JIT", hues: [118, 156], strength: 0.6 },
  i: { name: "interpreted", hues: [312, 334], strength: 0.75 },
  u: { name: "unnamed", hues: [220, 220], strength: 0.12 },
};
const SERIES = ["#5b8def", "#f2994a", "#3fb984", "#b07be8", "#e8688a", "#39b5cc", "#d9b530", "#94744f"];
/** @type {string[]} */
const seriesOwners = SERIES.map(() => "");

export const theme = { isDark: false };

/** @param {string} name */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * @param {{kind: string, hash: number}} symbol
 * @param {boolean} isDark
 */
export function frameColour({ kind, hash }, isDark = theme.isDark) {
  const { hues, strength } = KINDS[kind] ?? KINDS.u;
  const hue = hues[0] + ((hues[1] - hues[0]) * (hash % 64)) / 63;
  const shade = (hash >>> 8) % 6;
  return isDark ? `hsl(${hue} ${58 * strength}% ${36 + shade}%)` : `hsl(${hue} ${92 * strength}% ${74 + shade}%)`;
}

/** @param {string} kind */
export function kindColour(kind) {
  const { hues, strength } = KINDS[kind] ?? KINDS.u;
  return `hsl(${(hues[0] + hues[1]) / 2} ${80 * strength}% ${theme.isDark ? 54 : 64}%)`;
}

/**
 * Red for more, blue for less.
 * @param {number} before
 * @param {number} now
 * @param {boolean} isDark
 */
export function changeColour(before, now, isDark = theme.isDark) {
  const change = (now - before) / (Math.max(Math.abs(now), Math.abs(before)) || 1);
  const size = Math.min(1, Math.abs(change));
  const hue = size < 0.03 ? 220 : change > 0 ? 4 : 212;
  return isDark ? `hsl(${hue} ${8 + 54 * size ** 0.6}% ${26 + 17 * size}%)` : `hsl(${hue} ${14 + 76 * size ** 0.6}% ${89 - 19 * size}%)`;
}

/**
 * A series keeps its colour for as long as it is shown.
 * @param {Series[]} series
 */
export function seriesColours(series) {
  const names = series.map((it) => `${it.key}=${it.value}`);
  return names.map((name) => {
    if (!seriesOwners.includes(name)) seriesOwners[seriesOwners.findIndex((it) => !names.includes(it))] = name;
    return SERIES[seriesOwners.indexOf(name)];
  });
}
