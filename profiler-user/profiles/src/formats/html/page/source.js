// The chosen function's source, with the time of each line.

import { button, fill, make } from "./dom.js";
import { shown } from "./state.js";
import { amount, percent } from "./units.js";

/** So many lines stand around a sampled one in a file that the user opens. */
const SOURCE_CONTEXT = 8;
const MAX_SOURCE_BYTES = 16 * 2 ** 20;
const MAX_SOURCE_LINE = 300;

const sourceDialog = /** @type {HTMLDialogElement} */ (make("dialog.source.card"));
/** @type {Source | null} */
let linesSource = null;

/**
 * The lines with the text of a file that the user has chosen, which never leaves the browser.
 * @param {Listing} listing
 * @param {File} file
 * @param {number} recordedMs
 * @returns {Promise<Listing>}
 */
async function withText(listing, file, recordedMs) {
  if (file.size > MAX_SOURCE_BYTES) return { ...listing, notes: [`${file.name} is over the limit of 16 MiB.`] };
  const text = (await file.text()).replace(/(\r\n|\r|\n)$/, "").split(/\r\n|\r|\n/);
  const sampled = listing.lines.filter((line) => line.total);
  const lines = new Map(sampled.map((line) => [line.number, line]));
  for (const { number } of sampled.filter((line) => line.number)) {
    for (let at = Math.max(1, number - SOURCE_CONTEXT); at <= Math.min(text.length, number + SOURCE_CONTEXT); at++) {
      lines.set(at, { number: at, own: 0, total: 0, ...lines.get(at), text: text[at - 1].slice(0, MAX_SOURCE_LINE) });
    }
  }
  const notes = [];
  if (recordedMs && file.lastModified > recordedMs) notes.push("The source is newer than the profile, so its lines may have moved.");
  if (sampled.some((line) => line.number > text.length)) notes.push("The source ends before a sampled line, so it is not what was running.");
  return { file: listing.file, found: file.name, notes, lines: [...lines.values()].sort((a, b) => a.number - b.number) };
}

/**
 * @param {SourceLine[]} lines
 * @param {Tree} tree
 */
function lineTable(lines, tree) {
  const heaviest = lines.reduce((most, line) => Math.max(most, line.total), 0);
  const figure = (/** @type {number} */ value) =>
    make("td", value ? amount(value, tree.graph.measure.unit) : "", make("span.muted", value ? percent(value, tree.now.total[0]) : ""));
  const rows = lines.map(({ number, own, total, text }, at) => {
    const row = make("tr", figure(own), figure(total), make("td.muted", number ? String(number) : "?"), make("td.text", text));
    row.style.setProperty("--heat", String(heaviest && total / heaviest));
    row.classList.toggle("hottest", total === heaviest);
    row.classList.toggle("after-gap", at > 0 && text !== null && lines[at - 1].number + 1 < number);
    return row;
  });
  const heads = ["Self", "Total", "Line", "Source"].map((title) => make("th", title));
  return make("table", make("thead", make("tr", ...heads)), fill(make("tbody"), rows));
}

/**
 * @param {HTMLElement} section
 * @param {Listing} listing
 * @param {Tree} tree
 */
function fillListing(section, listing, tree) {
  const picker = Object.assign(document.createElement("input"), { type: "file", hidden: true });
  picker.addEventListener("change", async () => {
    const file = picker.files?.[0];
    if (!file) return;
    const unread = (/** @type {Error} */ error) => ({ ...listing, notes: [`Cannot read ${file.name}: ${error.message}`] });
    fillListing(section, await withText(listing, file, tree.graph.from_ms).catch(unread), tree);
  });
  const hasLines = listing.lines.some((line) => line.number);
  const open = hasLines && button("plain", "Choose this file on your own machine", () => picker.click(), "Open file…");
  const title = make("div.title", make("p.origin", listing.found ?? listing.file), open, picker);
  return fill(section, [title, ...listing.notes.map((note) => make("p.warning", note)), lineTable(listing.lines, tree)]);
}

/** @param {Sym} symbol */
async function showSource(symbol) {
  const { asked, tree } = shown;
  if (!asked || !tree || !linesSource) return;
  const asking = new AbortController();
  const close = button("icon", "Close", () => sourceDialog.close(), "×");
  const side = tree.baseGraph && make("span.badge.selection", "After");
  const body = make("div.listings", make("p.muted", "Counting…"));
  // The keyboard scrolls only what has the focus.
  body.tabIndex = 0;
  fill(sourceDialog, [make("div.title", make("h2.name", symbol.name), side, close), body]);
  sourceDialog.addEventListener("close", () => asking.abort(), { once: true });
  sourceDialog.showModal();
  try {
    const listings = await linesSource.lines(asked.now, symbol.key, asking.signal);
    const sections = listings.map((listing) => fillListing(make("section"), listing, tree));
    fill(body, sections.length ? sections : [make("p.muted", "It has no samples in this selection.")]);
    body.querySelector(".hottest")?.scrollIntoView({ block: "nearest" });
  } catch (error) {
    fill(body, [make("p.warning", `Cannot show the lines: ${/** @type {Error} */ (error).message}`)]);
  }
}

/** @param {Sym} symbol */
export function sourceButton(symbol) {
  return symbol.file && button("plain.show-source", "Show the time of each line", () => showSource(symbol), "Source");
}

/** @param {Source} source */
export function setUpSource(source) {
  linesSource = source;
  sourceDialog.ariaLabel = "Source";
  // The page's own keys would change the view behind it.
  sourceDialog.addEventListener("keydown", (event) => event.stopPropagation());
  document.body.append(sourceDialog);
}
