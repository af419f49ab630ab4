// The Live button, which is lit only while the newest window is on screen and the next is not overdue.

import { byId, setPressed } from "./dom.js";
import { isLive, shown, update } from "./state.js";

/** A window takes some time to be named, written and loaded. */
const WINDOW_LAG_MS = 15_000;

/** By this browser's clock: when the server last answered, and when it last had a new window. */
const heard = { at: 0, newWindowAt: 0 };

/** @param {Overview} overview */
export function noteOverview(overview) {
  heard.at = Date.now();
  if (!shown.overview || overview.extent?.[1] !== shown.overview.extent?.[1]) heard.newWindowAt = heard.at;
  shown.overview = overview;
  renderLive();
}

/** @param {Overview} overview */
function liveText({ extent, newest, now_ms = 0 }) {
  if (!isLive()) return "Paused";
  if (shown.isOutdated) return "Not updating";
  if (!extent) return "Waiting";
  const patience = 2 * newest.window_ms + WINDOW_LAG_MS;
  // A window from a clock that runs ahead would look new for too long.
  if (Math.max(now_ms - extent[1], heard.at - heard.newWindowAt) > patience) return "No new windows";
  const age = now_ms + (Date.now() - heard.at) - (shown.range?.[1] ?? extent[1]);
  return age > patience ? "Behind" : "Live";
}

export function renderLive() {
  const [{ overview }, live] = [shown, byId("live")];
  live.hidden = !overview?.can_grow;
  live.textContent = overview ? liveText(overview) : "";
  live.classList.toggle("silent", live.textContent !== "Live");
  setPressed("live", isLive());
}

export function toggleLive() {
  if (shown.overview?.can_grow) update(isLive() ? { view: shown.range } : { view: null, selection: null });
}

export function setUpLive() {
  byId("live").addEventListener("click", toggleLive);
  // A server that hangs gives no answer and no error, so only the clock can tell.
  setInterval(renderLive, 1000);
}
