// The view, which lives in the URL, and the data that was loaded for it.

import { isLevel } from "./units.js";

/** @type {Record<string, number>} */
export const REACHES = { "5m": 3e5, "15m": 9e5, "1h": 36e5, "6h": 216e5, "24h": 864e5, "7d": 6048e5, all: Infinity };
/** The server takes it in place of a label's key. */
export const BY_FUNCTION = "(function)";
/** The label that the waits of idle threads get, with the value `true`. */
export const IDLE_LABEL = "idle_thread";
const TEXT_KEYS = /** @type {const} */ (["last", "before", "after", "scale", "type", "by", "search", "zoom", "sort"]);
const SPAN_KEYS = /** @type {const} */ (["view", "selection", "base"]);
const LATEST_TIME = 9e12;

export const state = readUrl();

export const shown = {
  /** @type {Overview | null} */ overview: null,
  /** @type {Span | null} The timeline's. */ range: null,
  /** @type {Timeline | null} */ timeline: null,
  /** @type {Tree | null} */ tree: null,
  /** @type {GraphQuery | null} What the tree answers. */ asked: null,
  /** @type {Exact | null} Set if the tree does not tell all. */ exact: null,
  /** The time of the idle threads in the selection. */ idle: 0,
  /** @type {Chart | null} */ chart: null,
  /** @type {Matches | null} */ matches: null,
  error: "",
  /** Whether the error kept the figures from following the view. */ isOutdated: false,
};

/** @type {(() => void)[]} */
const stateListeners = [];

/** @returns {State} */
function readUrl() {
  const url = new URLSearchParams(location.hash.slice(1));
  const text = (/** @type {string} */ key) => url.get(key) ?? "";
  const span = (/** @type {string} */ key) => {
    const [from, to] = text(key).split("-").map(Number).map(Math.round);
    return from >= 0 && from < to && to < LATEST_TIME ? /** @type {Span} */ ([from, to]) : null;
  };
  const [last, before, after, scale, type, by, search, zoom, sort] = TEXT_KEYS.map(text);
  const [view, selection, base] = SPAN_KEYS.map(span);
  const chosen = url.has("function") ? [text("kind"), text("binary"), text("function")].join("\t") : "";
  const where = url.getAll("where").filter((it) => it.includes("="));
  // Links from version 0.1.0 say `inverted`.
  const bottomUp = url.has("bottom-up") || url.has("inverted");
  return { last, view, selection, base, before, after, scale, type, where, by, search, bottomUp, showsIdle: url.has("idle"), zoom, chosen, sort };
}

function urlOfState() {
  const url = new URLSearchParams();
  SPAN_KEYS.forEach((key) => state[key] && url.set(key, state[key].join("-")));
  TEXT_KEYS.forEach((key) => state[key] && url.set(key, state[key]));
  state.where.forEach((filter) => url.append("where", filter));
  if (state.bottomUp) url.set("bottom-up", "1");
  if (state.showsIdle) url.set("idle", "1");
  if (state.chosen) state.chosen.split("\t").forEach((part, at) => url.set(["kind", "binary", "function"][at], part));
  return `#${url}`;
}

/**
 * @param {Partial<State>} change
 * @param {boolean} isStep Whether the browser's Back button undoes it by itself.
 */
export function update(change, isStep = true) {
  Object.assign(state, change);
  const url = urlOfState();
  try {
    if (url !== (location.hash || "#")) history[isStep ? "pushState" : "replaceState"](null, "", url);
  } catch {
    // A sandboxed frame has no history, and Safari limits the rate.
  }
  stateListeners.forEach((listener) => listener());
}

/** @param {() => void} listener */
export function onUpdate(listener) {
  stateListeners.push(listener);
}

export function followUrl() {
  addEventListener("popstate", () => update(readUrl(), false));
}

export function isComparing() {
  return Boolean(state.base || state.before);
}

export function isLive() {
  return Boolean(shown.overview?.can_grow) && !state.view && !state.selection;
}

export function reach() {
  return Object.hasOwn(REACHES, state.last) ? state.last : shown.overview?.can_grow ? "1h" : "all";
}

/** Whether there is enough time to draw. */
export function hasTimeline() {
  const isNarrowed = Boolean(state.view || state.last || state.selection);
  return Boolean(shown.range && (shown.overview?.can_grow || isNarrowed || (shown.timeline?.windows ?? 0) > 2));
}

/**
 * @param {"now" | "before"} side
 * @param {Span | null} range The timeline's.
 * @returns {Query}
 */
export function queryFor(side, range = shown.range) {
  // Only a comparison shows its sources, so they count only in one.
  const source = isComparing() && (side === "now" ? state.after : state.before);
  const whole = timelineQuery(range);
  const where = source ? [...whole.where.filter((it) => !isOnSource(it)), `source=${source}`] : whole.where;
  return { ...whole, range: (side === "before" && state.base) || state.selection || range, where };
}

/**
 * @param {Span | null} range
 * @returns {Query}
 */
export function timelineQuery(range) {
  const withoutIdle = canSetIdleAside() && !state.showsIdle ? [`${IDLE_LABEL}!=true`] : [];
  return { range, where: [...filtersInForce(), ...withoutIdle], sampleType: sampleType() };
}

/** A comparison of two sources chooses them itself. */
export function filtersInForce() {
  return state.where.filter((filter) => !(state.before && state.after && isOnSource(filter)));
}

/** Not in a comparison, where a thread that is idle on only one side would seem to have begun or ceased to wait. */
export function canSetIdleAside() {
  const [name, types] = [sampleTypeName(), shown.overview?.newest.sample_types ?? []];
  const countsWaits = ["wall", "off_cpu"].includes(name) || (name === "samples" && types.some((it) => it.name === "off_cpu"));
  return countsWaits && !isComparing() && !state.where.includes(`${IDLE_LABEL}=true`);
}

/** @param {string} filter */
export function isOnSource(filter) {
  return /^source!?=/.test(filter);
}

/** As the source knows it: a name, `name/unit`, or nothing for a file's default. */
function sampleType() {
  return state.type || shown.overview?.newest.sample_type || "";
}

/** The name of the sample type that is asked for, which no window need have. */
export function sampleTypeName() {
  const [wanted, types] = [sampleType(), shown.overview?.newest.sample_types ?? []];
  const known = wanted ? types.find(({ name, unit }) => wanted === `${name}/${unit}`) : types.at(-1);
  return known?.name ?? wanted;
}

/** Ranges of time differ in length by chance, and files on purpose. A level does not depend on the length. */
export function scaling() {
  if (isLevel(sampleTypeName())) return state.scale === "share" ? "share" : "total";
  return ["rate", "total", "share"].includes(state.scale) ? state.scale : state.base ? "rate" : "total";
}
