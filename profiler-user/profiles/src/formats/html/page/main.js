import { setUpBrush } from "./brush.js";
import { renderComparison, setUpComparison } from "./comparison.js";
import { renderDetails } from "./details.js";
import { embeddedSource } from "./embedded.js";
import { renderFilters, setUpFilters } from "./filters.js";
import { renderFlame, setUpFlame } from "./flame.js";
import { renderFunctions, setUpFunctions } from "./functions.js";
import { renderHeader, setUpHeader } from "./header.js";
import { renderLive, setUpLive } from "./live.js";
import { makeLoader } from "./loader.js";
import { renderDownloads, setUpDownloads } from "./save.js";
import { servedSource } from "./served.js";
import { setUpShortcuts } from "./shortcuts.js";
import { setUpSource } from "./source.js";
import { followUrl, onUpdate, shown, state } from "./state.js";
import { renderTimeline, setUpTimeline } from "./timeline.js";
import { findMatches } from "./tree.js";

const searched = { tree: /** @type {Tree | null} */ (null), text: "" };

/** These decide the height of the flame graph, so they come before it. */
function renderOverview() {
  [renderHeader, renderLive, renderFilters, renderComparison, renderTimeline].forEach((render) => render());
}

function renderPage() {
  if (searched.tree !== shown.tree || searched.text !== state.search) {
    Object.assign(searched, { tree: shown.tree, text: state.search });
    shown.matches = shown.tree && state.search ? findMatches(shown.tree, state.search) : null;
  }
  renderOverview();
  [renderFunctions, renderDetails, renderFlame, renderDownloads].forEach((render) => render());
}

function start() {
  const json = document.getElementById("data")?.textContent;
  /** @type {EmbeddedFile | null} */
  const data = json ? JSON.parse(json) : null;
  const source = data ? embeddedSource(data) : servedSource;
  [setUpHeader, setUpLive, setUpTimeline, setUpBrush, setUpFunctions, setUpFlame, setUpShortcuts].forEach((setUp) => setUp());
  [setUpFilters, setUpComparison, setUpDownloads, setUpSource].forEach((setUp) => setUp(source));
  const { load, poll } = makeLoader(source, renderPage, renderOverview);
  onUpdate(load);
  onUpdate(renderPage);
  // How much of a name is shown depends on the width.
  addEventListener("resize", renderPage);
  followUrl();
  renderPage();
  poll();
}

start();
