// Filters by label: their chips, and the list from which one is added.

import { button, byId, field, fill, make, setOptions } from "./dom.js";
import { queryFor, shown, state, update } from "./state.js";
import { amount } from "./units.js";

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

export function renderFilters() {
  const chips = state.where.map((filter) => {
    const [, key, not, value] = /^(.*?)(!?)=(.*)$/s.exec(filter) ?? [];
    const remove = () => update({ where: state.where.filter((it) => it !== filter) });
    return button("chip", `Remove ${filter}`, remove, make("span.muted", `${key} ${not ? "≠" : "="}`), make("span.clip", value || "none"), "×");
  });
  fill(byId("filters"), chips);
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
