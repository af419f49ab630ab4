import { setUpBrush } from "./brush.js";
import { renderComparison, setUpComparison } from "./comparison.js";
import { renderDetails } from "./details.js";
import { embeddedSource } from "./embedded.js";
import { renderFilters, setUpFilters } from "./filters.js";
import { renderFlame, setUpFlame } from "./flame.js";
import { renderFunctions, setUpFunctions } from "./functions.js";
import { renderHeader, setUpHeader } from "./header.js";
import { makeLoader } from "./loader.js";
import { servedSource } from "./served.js";
import { setUpShortcuts } from "./shortcuts.js";
import { followUrl, onUpdate, shown, state } from "./state.js";
import { renderTimeline, setUpTimeline } from "./timeline.js";
import { findMatches } from "./tree.js";

const searched = { tree: /** @type {Tree | null} */ (null), text: "" };

function renderPage() {
  if (searched.tree !== shown.tree || searched.text !== state.search) {
    Object.assign(searched, { tree: shown.tree, text: state.search });
    shown.matches = shown.tree && state.search ? findMatches(shown.tree, state.search) : null;
  }
  // Those above the flame graph come first, since they decide its height.
  [renderHeader, renderFilters, renderComparison, renderTimeline, renderFunctions, renderDetails, renderFlame].forEach((it) => it());
}

function start() {
  const json = document.getElementById("data")?.textContent;
  /** @type {EmbeddedFile | null} */
  const data = json ? JSON.parse(json) : null;
  const source = data ? embeddedSource(data) : servedSource;
  const setUps = [setUpHeader, setUpFilters, setUpComparison, setUpTimeline, setUpBrush, setUpFunctions, setUpFlame, setUpShortcuts];
  setUps.forEach((setUp) => setUp(source));
  const { load, poll } = makeLoader(source, renderPage);
  onUpdate(load);
  onUpdate(renderPage);
  followUrl();
  renderPage();
  poll();
}

start();
