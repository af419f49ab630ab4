// Keys that work anywhere on the page. body.html lists them.

import { byId, field } from "./dom.js";
import { toggleTheme } from "./header.js";
import { toggleLive } from "./live.js";
import { state, update } from "./state.js";
import { toggleStacking } from "./timeline.js";

/** Undoes the narrowest choice. */
function stepBack() {
  if (state.zoom) update({ zoom: "" });
  else if (state.search) update({ search: "" });
  else if (state.chosen) update({ chosen: "" });
  else if (state.selection) update({ selection: null, base: null });
}

/** @type {Record<string, () => void>} */
const SHORTCUTS = {
  "/": () => (field("search").focus(), field("search").select()),
  "?": () => byId("help").togglePopover(),
  Escape: stepBack,
  c: () => byId("compare").click(),
  f: () => byId("add-filter").click(),
  g: () => byId("flame").focus(),
  i: () => update({ bottomUp: !state.bottomUp, zoom: "" }),
  l: toggleLive,
  r: () => byId("brush").focus(),
  s: toggleStacking,
  t: toggleTheme,
};

export function setUpShortcuts() {
  addEventListener("keydown", (event) => {
    const [{ target }, key] = [event, event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (target === byId("search") && (key === "Escape" || key === "Enter")) {
      if (key === "Escape") update({ search: "" });
      return byId("flame").focus();
    }
    const isTaken = target instanceof HTMLInputElement || target instanceof HTMLSelectElement || event.ctrlKey || event.metaKey || event.altKey;
    if (isTaken || !Object.hasOwn(SHORTCUTS, key) || (key === "Escape" && document.querySelector(":popover-open"))) return;
    event.preventDefault();
    SHORTCUTS[key]();
  });
}
