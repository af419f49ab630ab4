// A chip for everything that leaves samples out, and the list from which a filter is added.

import { button, byId, field, fill, make, setOptions } from "./dom.js";
import { filtersInForce, queryFor, shown, state, update } from "./state.js";
import { amount, spanText } from "./units.js";

const picker = { values: /** @type {[string, number][] | null} */ (null), error: "", asking: new AbortController() };

/**
 * @param {string} key
 * @param {string} value
 * @param {boolean} isNegated
 */
export function addFilter(key, value, isNegated) {
  const [filter, opposite] = [isNegated, !isNegated].map((it) => `${key}${it ? "!" : ""}=${value}`);
  byId("picker").hidePopover();
  update({ where: [...state.where.filter((it) => it !== filter && it !== opposite), filter] });
}

/** @type {(title: string, change: Partial<State>, label: string, value: string) => HTMLElement} */
function chip(title, change, label, value) {
  const remove = () => {
    update(change);
    byId("add-filter").focus();
  };
  return button("chip", `Remove ${title}`, remove, make("span.muted.clip", label), make("span.clip", value), "×");
}

export function renderFilters() {
  const flags = (shown.overview?.flags ?? []).map((flag) => Object.assign(make("span.chip.fixed", flag), { title: "The server was started with this" }));
  const chips = filtersInForce().map((filter) => {
    const [, key, not, value] = /^(.*?)(!?)=(.*)$/s.exec(filter) ?? [];
    return chip(filter, { where: state.where.filter((it) => it !== filter) }, `${key} ${not ? "≠" : "="}`, value || "none");
  });
  // Its band may lie outside the timeline. Two ranges have their times in the comparison.
  const { selection } = state;
  const range = selection && shown.range && !state.base && chip("the range", { selection: null }, "time", spanText(selection, shown.range));
  fill(byId("filters"), [...flags, ...chips, range]);
  const idleTime = amount(shown.idle, shown.tree?.graph.measure.unit ?? "");
  byId("idle").hidden = !shown.idle;
  byId("idle").textContent = state.showsIdle ? `With ${idleTime} of idle threads · Set aside` : `Set aside: ${idleTime} of idle threads · Show`;
  field("add-filter").disabled = !shown.timeline?.keys.length;
}

function renderPicker() {
  const [key, typed] = [field("picker-key").value, field("picker-text").value.toLowerCase()];
  const values = (picker.values ?? []).filter(([value]) => value.toLowerCase().includes(typed));
  const rows = values.slice(0, 200).map(([value, total]) => {
    const size = make("span.muted", amount(total, shown.timeline?.measure.unit ?? ""));
    const only = button("function", `Show only ${value}`, () => addFilter(key, value, false), make("span.clip", value || "none"), size);
    return make("li", only, button("icon", `Leave out ${value}`, () => addFilter(key, value, true), "≠"));
  });
  const note = picker.error || (picker.values ? "No such value. Enter filters by it anyway." : "Loading…");
  fill(byId("picker-values"), rows.length ? rows : [make("li.muted", note)]);
}

/** @param {Source} source */
async function loadValues(source) {
  const [key, query] = [field("picker-key").value, queryFor("now")];
  picker.asking.abort();
  const { signal } = Object.assign(picker, { values: null, error: "", asking: new AbortController() }).asking;
  renderPicker();
  try {
    picker.values = await source.labels({ ...query, where: query.where.filter((it) => !it.startsWith(`${key}=`)) }, key, signal);
  } catch (error) {
    if (!signal.aborted) picker.error = String(error);
  }
  renderPicker();
}

/** @param {Source} source */
export function setUpFilters(source) {
  byId("idle").addEventListener("click", () => update({ showsIdle: !state.showsIdle }));
  byId("picker").addEventListener("beforetoggle", (event) => {
    if (event.newState !== "open") return;
    const keys = shown.timeline?.keys ?? [];
    const usual = [field("picker-key").value, "comm", ...keys].find((key) => keys.includes(key));
    setOptions("picker-key", keys.map((key) => [key, key]), usual ?? "");
    field("picker-text").value = "";
    loadValues(source);
  });
  byId("picker-key").addEventListener("change", () => loadValues(source));
  byId("picker-text").addEventListener("input", renderPicker);
  byId("picker-text").addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    const typed = field("picker-text").value;
    const values = (picker.values ?? []).map(([value]) => value);
    const best = values.includes(typed) ? typed : values.find((it) => it.toLowerCase().includes(typed.toLowerCase()));
    addFilter(field("picker-key").value, best ?? typed, event.shiftKey);
  });
}
