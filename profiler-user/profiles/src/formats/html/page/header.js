// The top of the page: what is shown, the time, the sample type and the theme. Also the messages.

import { theme } from "./colours.js";
import { button, byId, field, fill, make, setOptions } from "./dom.js";
import { REACHES, hasTimeline, isComparing, reach, sampleTypeName, shown, state, update } from "./state.js";
import { figures } from "./tooltip.js";
import { amount, counted, rate, spanText, troubleTexts } from "./units.js";

const THEME_KEY = "profiler-theme";
/** The widest, by theme.css. */
const POPOVER_WIDTH = 520;
/** The notes that still hold for a sum of windows. */
const LASTING_NOTE = /^(host|kernel|rate|scope|cpus): /;

export function renderHeader() {
  const { overview, tree } = shown;
  const sources = overview?.sources ?? [];
  const title = overview?.host ?? (sources.length > 3 ? `${sources.length} sources` : sources.join(", "));
  document.title = title ? `${title} · profiler` : "profiler";
  byId("title").textContent = title;
  byId("time-tools").hidden = !overview?.can_grow && !hasTimeline();
  const reaches = Object.keys(REACHES).map((key) => [key, key === "all" ? "All time" : `Last ${key}`]);
  setOptions("last", state.view ? [["", spanText(state.view)], ...reaches] : reaches, state.view ? "" : reach());
  byId("about").hidden = !tree?.graph.notes.length;
  renderSampleTypes();
  if (tree) renderSummary(tree);
  renderMessages();
}

function renderSampleTypes() {
  const types = [shown.overview?.newest, shown.timeline].flatMap((it) => it?.sample_types ?? []);
  const names = [...new Set([...types.map((it) => it.name), sampleTypeName()])].filter(Boolean);
  setOptions("type", names.map((name) => [name, name]), sampleTypeName());
  byId("type-tool").hidden = names.length < 2;
}

/** @param {Tree} tree */
function renderSummary({ graph, baseGraph, now }) {
  const [{ name, unit }, total] = [graph.measure, now.total[0]];
  const figure = (/** @type {string} */ text, label = "") => make("span", make("b", text.replace(/ (cores|threads|samples?)$/, "")), ` ${label || text.split(" ")[1] || ""}`);
  // With waits, the count is of periods of wall time, and not of samples that were taken.
  const countsPeriods = graph.sample_types.some((it) => it.name === "off_cpu");
  const sums = [
    figure(amount(total, unit), name === "cpu" ? "of CPU" : ["count", "bytes", "nanoseconds"].includes(unit) ? name : `${unit} of ${name}`),
    graph.duration_ns > 0 && unit === "nanoseconds" && figure(rate((total * 1e9) / graph.duration_ns, graph.measure)),
    graph.samples > 0 && name !== "samples" && unit !== "bytes" && !countsPeriods && figure(counted(graph.samples, "sample")),
    graph.from_ms > 0 && make("span", spanText([graph.from_ms, graph.to_ms])),
  ];
  const troubles = Object.entries(troubleTexts(graph.trouble)).map(([kind, text]) => text && make(`span.badge.${kind}`, text));
  const scalings = new Set([graph, baseGraph].flatMap((it) => it?.notes.filter((note) => note.startsWith("scaled: ")) ?? []));
  const scaled = [...scalings].map((note) => make("span.badge.scaled", note));
  fill(byId("summary"), graph.windows ? [...scaled, ...troubles, ...(isComparing() ? [] : sums)] : []);
  const notes = graph.notes.filter((note) => graph.windows === 1 || LASTING_NOTE.test(note));
  const heading = make("h3", graph.windows === 1 ? "This profile" : `The last of ${counted(graph.windows, "window")}`);
  fill(byId("notes"), [heading, figures(notes.map((note) => /^([\w ]{1,24}): (.*)$/.exec(note)?.slice(1) ?? ["", note]))]);
}

export function renderMessages() {
  const { overview, tree, error } = shown;
  const damaged = [tree?.graph, tree?.baseGraph].find((graph) => graph?.damaged);
  const lacking = tree?.graph.windows ? tree.graph.lacking + (tree.baseGraph?.lacking ?? 0) : 0;
  const retry = button("plain", "Load again", () => location.reload(), "Try again");
  fill(byId("messages"), [
    error && make("p.error", make("span", error[0].toUpperCase() + error.slice(1)), retry),
    damaged && make("p.warning", make("b", `${counted(damaged.damaged, "damaged window")}.`), make("span", damaged.warnings[0])),
    lacking > 0 && make("p.warning", `Left out: ${counted(lacking, "window")} without the sample type ${sampleTypeName()}.`),
  ]);
  document.body.classList.toggle("outdated", shown.isOutdated);
  byId("empty").hidden = Boolean(tree?.width[0]);
  const reset = button("plain", "Clear the filters and the range", () => update({ where: [], view: null, selection: null, base: null }), "Show everything");
  /** @type {[string, string, Child?]} */
  let words = ["No samples", tree?.graph.measure.name === "cpu" ? "Nothing in scope was on a CPU." : ""];
  if (!tree) words = error ? ["Nothing could be loaded", ""] : ["Loading…", ""];
  else if (overview?.can_grow && !overview.extent) words = ["Waiting for the first window", "It shows here as soon as it ends."];
  else if (!tree.graph.windows && tree.graph.lacking) words = [`Nothing here has the sample type ${sampleTypeName()}`, "Choose another one above."];
  else if (!tree.graph.windows) words = ["Nothing was recorded in this range", "Choose another one on the timeline.", reset];
  else if (state.where.length) words = ["No samples match these filters", "", reset];
  fill(byId("empty"), [make("h2", words[0]), make("p.muted", words[1]), words[2]]);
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

export function setUpHeader() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => setTheme(rememberedTheme() ? rememberedTheme() === "dark" : system.matches);
  follow();
  system.addEventListener("change", () => (follow(), update({})));
  byId("theme").addEventListener("click", toggleTheme);
  byId("type").addEventListener("change", () => update({ type: field("type").value }));
  byId("last").addEventListener("change", () => update({ last: field("last").value, view: null, selection: null }));
  for (const opener of document.querySelectorAll("[popovertarget]")) {
    const popover = byId(opener.getAttribute("popovertarget") ?? "");
    popover.addEventListener("beforetoggle", () => {
      const { left, right, bottom } = opener.getBoundingClientRect();
      // A key can open it while its button is scrolled out of view.
      const [top, isOnLeft] = [Math.max(8, bottom + 6), left < innerWidth / 2];
      const side = Math.max(8, Math.min(isOnLeft ? left : innerWidth - right, innerWidth - POPOVER_WIDTH - 8));
      popover.style.inset = isOnLeft ? `${top}px auto auto ${side}px` : `${top}px ${side}px auto auto`;
      popover.style.maxHeight = `${innerHeight - top - 8}px`;
    });
  }
}
