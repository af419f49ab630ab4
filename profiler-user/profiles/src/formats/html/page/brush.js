// Choosing ranges on the timeline, with the mouse or the keys.

import { byId } from "./dom.js";
import { shown, state, update } from "./state.js";

/** @param {number} clientX */
export function timeAt(clientX) {
  const [{ left, width }, [from, to]] = [byId("brush").getBoundingClientRect(), shown.range ?? [0, 1]];
  return from + (to - from) * Math.min(1, Math.max(0, (clientX - left) / width));
}

/**
 * To the edges of the windows whose middles it holds, or else of the one that it starts in.
 * @param {number} start
 * @param {number} end
 * @returns {Span}
 */
export function snapped(start, end) {
  const [edges, range] = [shown.timeline?.edges_ms ?? [], shown.range ?? [0, 1]];
  const [from, to] = start < end ? [start, end] : [end, start];
  if (edges.length < 2) return [Math.round(from), Math.round(Math.max(to, from + 1 + (range[1] - range[0]) / 720))];
  const nearest = (/** @type {number} */ time) => edges.reduce((a, b) => (Math.abs(b - time) < Math.abs(a - time) ? b : a));
  if (nearest(from) < nearest(to)) return [nearest(from), nearest(to)];
  const next = from < edges[edges.length - 1] ? Math.max(1, edges.findIndex((edge) => edge > from)) : edges.length - 1;
  return [edges[next - 1], Math.max(edges[next], edges[next - 1] + 1)];
}

/**
 * @param {"selection" | "base"} id
 * @param {Span | null} span
 */
function placeBand(id, span) {
  const [band, [from, to]] = [byId(id), shown.range ?? [0, 1]];
  const [left, right] = (span ?? [0, 0]).map((time) => 100 * Math.min(1, Math.max(0, (time - from) / (to - from))));
  band.hidden = left === right;
  Object.assign(band.style, { left: `${left}%`, width: `${right - left}%` });
}

let isDragging = false;

export function renderBands() {
  if (isDragging) return;
  placeBand("selection", state.selection);
  placeBand("base", state.base);
  byId("brush").classList.toggle("comparing", Boolean(state.base));
}

/**
 * Also pauses, so that a link shows what its sender saw.
 * @param {"selection" | "base"} which
 * @param {Span} span
 */
function chooseSpan(which, span, isStep = true) {
  update({ [which]: span, view: shown.range }, isStep);
}

export function zoomToSelection() {
  if (state.selection) update({ view: state.selection, selection: null });
}

/** @param {PointerEvent} press */
function drag(press) {
  if (press.button) return;
  const [brush, start, ended] = [byId("brush"), timeAt(press.clientX), new AbortController()];
  const which = press.shiftKey ? "base" : "selection";
  const spanTo = (/** @type {PointerEvent} */ event) => snapped(start, timeAt(event.clientX));
  const finish = (/** @type {PointerEvent} */ event) => {
    ended.abort();
    isDragging = false;
    const isClick = Math.abs(event.clientX - press.clientX) < 4;
    if (event.type === "pointercancel") renderBands();
    else if (isClick && state[which] && !state.base) update({ selection: null });
    else chooseSpan(which, spanTo(event));
  };
  isDragging = true;
  brush.setPointerCapture(press.pointerId);
  brush.addEventListener("pointermove", (event) => placeBand(which, spanTo(event)), { signal: ended.signal });
  brush.addEventListener("pointerup", finish, { signal: ended.signal });
  brush.addEventListener("pointercancel", finish, { signal: ended.signal });
}

/** @param {KeyboardEvent} event */
function steerBrush(event) {
  if (event.key === "Enter") return zoomToSelection();
  if (event.key.toLowerCase() === "b" && state.selection) return chooseSpan("base", state.selection);
  const direction = ["ArrowLeft", "", "ArrowRight"].indexOf(event.key) - 1;
  if (Math.abs(direction) !== 1 || !shown.range || event.altKey) return;
  event.preventDefault();
  const [first, last] = shown.range;
  const step = (last - first) / Math.max(1, Math.min(40, shown.timeline?.windows ?? 1));
  const [from, to] = state.selection ?? (direction > 0 ? [first - step, first] : [last, last + step]);
  const move = Math.min(last - to, Math.max(first - from, direction * step));
  const isResizing = event.shiftKey && state.selection;
  const span = isResizing ? snapped(from, Math.min(last, Math.max(from + step, to + direction * step))) : snapped(from + move, to + move);
  chooseSpan("selection", span, !state.selection);
}

export function setUpBrush() {
  byId("brush").addEventListener("pointerdown", drag);
  byId("brush").addEventListener("keydown", steerBrush);
  byId("zoom-range").addEventListener("click", zoomToSelection);
  byId("clear-range").addEventListener("click", () => update({ selection: null, base: null }));
}
