// The top of the page: what is shown, time, downloads and the theme. Also the messages.

import { theme } from "./colours.js";
import { button, byId, field, fill, make, setOptions, setPressed } from "./dom.js";
import { REACHES, hasTimeline, isComparing, isLive, queryFor, reach, shown, state, update } from "./state.js";
import { figures } from "./tooltip.js";
import { amount, counted, rate, spanText, troubleTexts } from "./units.js";

const THEME_KEY = "profiler-theme";
const QUIET_MS = 60_000;
const FILE_NAMES = { pprof: "profile.pb.gz", folded: "profile.folded", svg: "profile.svg" };
/** The notes that still hold for a sum of windows. */
const LASTING_NOTE = /^(host|kernel|rate|scope|cpus): /;

/** A store that nobody writes to must not look live. */
export function renderLive() {
  const { overview, timeline } = shown;
  const windowMs = timeline?.windows ? timeline.duration_ns / 1e6 / timeline.windows : 0;
  const silenceMs = overview?.extent ? (overview.now_ms ?? 0) - overview.extent[1] : 0;
  const isSilent = Boolean(shown.error) || silenceMs > QUIET_MS + 2 * windowMs;
  byId("live").hidden = !overview?.can_grow;
  byId("live").textContent = !isLive() ? "Paused" : isSilent ? "No new windows" : "Live";
  byId("live").classList.toggle("silent", isSilent);
  setPressed("live", isLive());
}

export function renderHeader() {
  const { overview, tree } = shown;
  const sources = overview?.sources ?? [];
  const title = overview?.host ?? (sources.length > 3 ? `${sources.length} sources` : sources.join(", "));
  document.title = title ? `${title} · profiler` : "profiler";
  byId("title").textContent = title;
  byId("time-tools").hidden = !overview?.can_grow && !hasTimeline();
  renderLive();
  const reaches = Object.keys(REACHES).map((key) => [key, key === "all" ? "All time" : `Last ${key}`]);
  setOptions("last", state.view ? [["", spanText(state.view)], ...reaches] : reaches, state.view ? "" : reach());
  field("download").disabled = !tree?.width[0];
  byId("about").hidden = !tree?.graph.notes.length;
  if (tree) renderSummary(tree);
  renderMessages();
}

/** @param {Tree} tree */
function renderSummary({ graph, now }) {
  const [{ name, unit }, total] = [graph.measure, now.total[0]];
  const figure = (/** @type {string} */ text, label = "") => make("span", make("b", text.replace(/ (cores|samples?)$/, "")), ` ${label || text.split(" ")[1] || ""}`);
  const sums = [
    figure(amount(total, unit), name === "cpu" ? "of CPU" : ["count", "bytes", "nanoseconds"].includes(unit) ? name : `${unit} of ${name}`),
    graph.duration_ns > 0 && unit === "nanoseconds" && figure(rate((total * 1e9) / graph.duration_ns, unit)),
    graph.samples > 0 && name !== "samples" && figure(counted(graph.samples, "sample")),
    graph.from_ms > 0 && make("span", spanText([graph.from_ms, graph.to_ms])),
  ];
  const troubles = Object.entries(troubleTexts(graph.trouble)).map(([kind, text]) => text && make(`span.badge.${kind}`, text));
  fill(byId("summary"), graph.windows ? [...troubles, ...(isComparing() ? [] : sums)] : []);
  const notes = graph.notes.filter((note) => graph.windows === 1 || LASTING_NOTE.test(note));
  const heading = make("h3", graph.windows === 1 ? "This profile" : `The last of ${counted(graph.windows, "window")}`);
  fill(byId("notes"), [heading, figures(notes.map((note) => /^([\w ]{1,24}): (.*)$/.exec(note)?.slice(1) ?? ["", note]))]);
}

function renderMessages() {
  const { overview, tree, error } = shown;
  const damaged = [tree?.graph, tree?.baseGraph].find((graph) => graph?.damaged);
  const retry = button("plain", "Load again", () => location.reload(), "Try again");
  fill(byId("messages"), [
    error && make("p.error", make("span", error[0].toUpperCase() + error.slice(1)), retry),
    damaged && make("p.warning", make("b", `${counted(damaged.damaged, "damaged window")}.`), make("span.clip", damaged.warnings[0])),
  ]);
  byId("empty").hidden = Boolean(tree?.width[0]);
  const reset = button("plain", "Clear the filters and the range", () => update({ where: [], view: null, selection: null, base: null }), "Show everything");
  /** @type {[string, string, Child?]} */
  let words = ["No samples", "Nothing in scope was on a CPU."];
  if (!tree) words = error ? ["Nothing could be loaded", ""] : ["Loading…", ""];
  else if (overview?.can_grow && !overview.extent) words = ["Waiting for the first window", "It shows here as soon as it ends."];
  else if (!tree.graph.windows) words = ["Nothing was recorded in this range", "Choose another one on the timeline.", reset];
  else if (state.where.length) words = ["No samples match these filters", "", reset];
  fill(byId("empty"), [make("h2", words[0]), make("p.muted", words[1]), words[2]]);
}

export function toggleLive() {
  if (shown.overview?.can_grow) update(isLive() ? { view: shown.range } : { view: null, selection: null });
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  theme.isDark = isDark;
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
}

/** @param {string} [chosen] To remember. Storage may be denied. */
function rememberedTheme(chosen) {
  try {
    if (chosen) localStorage.setItem(THEME_KEY, chosen);
    return localStorage.getItem(THEME_KEY);
  } catch {
    return null;
  }
}

export function toggleTheme() {
  setTheme(!theme.isDark);
  rememberedTheme(theme.isDark ? "dark" : "light");
  update({});
}

/** @type {(source: Source, format: FileFormat) => Promise<void>} */
async function download(source, format) {
  byId("formats").hidePopover();
  byId("download").textContent = "Preparing…";
  try {
    const href = URL.createObjectURL(await source.download(queryFor("now"), format));
    Object.assign(make("a"), { href, download: FILE_NAMES[format] }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    shown.error = `cannot download: ${/** @type {Error} */ (error).message}`;
    renderMessages();
  }
  byId("download").textContent = "Download";
}

/** @param {Source} source */
export function setUpHeader(source) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => setTheme(rememberedTheme() ? rememberedTheme() === "dark" : system.matches);
  follow();
  system.addEventListener("change", () => (follow(), update({})));
  byId("theme").addEventListener("click", toggleTheme);
  byId("live").addEventListener("click", toggleLive);
  byId("last").addEventListener("change", () => update({ last: field("last").value, view: null, selection: null }));
  for (const format of /** @type {const} */ (["pprof", "folded", "svg"])) {
    byId(`download-${format}`).addEventListener("click", () => download(source, format));
  }
  for (const opener of document.querySelectorAll("[popovertarget]")) {
    const popover = byId(opener.getAttribute("popovertarget") ?? "");
    popover.addEventListener("beforetoggle", () => {
      const { left, right, bottom } = opener.getBoundingClientRect();
      popover.style.inset = left < innerWidth / 2 ? `${bottom + 6}px auto auto ${left}px` : `${bottom + 6}px ${innerWidth - right}px auto auto`;
    });
  }
}
