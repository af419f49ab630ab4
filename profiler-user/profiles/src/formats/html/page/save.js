// The Download menu.

import { byId, field, make } from "./dom.js";
import { zoomedPath } from "./flame.js";
import { renderMessages } from "./header.js";
import { scaling, shown, state } from "./state.js";
import { scaledBy } from "./units.js";

const FILE_ENDINGS = { pprof: ".pb.gz", folded: ".folded", svg: ".svg" };

/**
 * It goes by what was loaded, which may be a window behind what would be asked for now.
 * @returns {GraphView | null}
 */
function viewOnScreen() {
  const { asked, tree } = shown;
  return asked && tree && { ...asked, isBottomUp: state.bottomUp, zoom: zoomedPath(), scale: scaling(), factor: tree.factor };
}

export function renderDownloads() {
  field("download").disabled = !shown.tree?.width[0];
  const view = viewOnScreen();
  const parts = [view?.zoom && "only the zoomed box", view && view.factor !== 1 && `Before ${scaledBy(view.factor)}`];
  byId("download-title").textContent = view?.before ? "The comparison, as" : "The selection, as";
  byId("download-note").textContent = parts.some(Boolean) ? `With ${parts.filter(Boolean).join(", and ")}` : "";
}

/** @type {(source: Source, format: FileFormat) => Promise<void>} */
async function download(source, format) {
  const view = viewOnScreen();
  byId("formats").hidePopover();
  if (!view) return;
  byId("download").textContent = "Preparing…";
  try {
    const href = URL.createObjectURL(await source.download(view, format));
    // Folded text has no place for a note, so the name says that it is scaled.
    const name = (view.before ? "difference" : "profile") + (view.factor === 1 ? "" : "-scaled") + FILE_ENDINGS[format];
    Object.assign(make("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    shown.error = `cannot download: ${/** @type {Error} */ (error).message}`;
    renderMessages();
  }
  byId("download").textContent = "Download";
}

/** @param {Source} source */
export function setUpDownloads(source) {
  for (const format of /** @type {const} */ (["pprof", "folded", "svg"])) {
    byId(`download-${format}`).addEventListener("click", () => download(source, format));
  }
}
