// CPU use over time, with the chosen function's history below it. A single profile gets one bar instead.

import { renderBands, snapped, timeAt } from "./brush.js";
import { seriesColours, themed } from "./colours.js";
import { button, byId, field, fill, fitsIn, freshPen, make, setOptions, swatch } from "./dom.js";
import { addFilter } from "./filters.js";
import { fittingName, shortName } from "./names.js";
import { GUTTER, drawScale, drawTimes, hatching, steps } from "./plot.js";
import { BY_FUNCTION, hasTimeline, shown, state, update } from "./state.js";
import { figures, hideTip, showTip } from "./tooltip.js";
import { amount, isLevel, percent, rate, spanText, troubleTexts } from "./units.js";

const MARK_KINDS = /** @type {const} */ (["throttled", "late", "lost"]);
const MARK_HEIGHT = 4;
/** What the line above a function's history takes beside the name. */
const HISTORY_FIGURES_WIDTH = 260;

/** @param {Timeline} timeline */
function layersOf({ series, rest }) {
  const colours = seriesColours(series);
  const nameOf = (/** @type {Series} */ { key, value }) => {
    if (key === BY_FUNCTION) return shortName(value.split("\t")[2], 24);
    return (key === "container_id" ? value.slice(0, 12) : value) || `no ${key}`;
  };
  const layers = series.map((it, at) => ({ ...it, name: nameOf(it), colour: colours[at] }));
  return rest.total ? [...layers, { ...rest, name: "others", colour: themed("rest") }] : layers;
}

/**
 * Most machines have a late tick now and then, which must not drown out a stall.
 * @param {Mark} mark
 */
function isSlight({ from_ms, to_ms, late_ticks, stalled_ns }) {
  const seconds = (to_ms - from_ms) / 1000;
  return late_ticks < 5 * seconds && stalled_ns / 1e9 < seconds / 100;
}

/** @param {Measure} measure */
function rateTitle({ name, unit }) {
  if (isLevel(name)) return "In use";
  if (unit !== "nanoseconds") return "Rate";
  return name === "cpu" ? "CPU cores" : "Threads";
}

export function renderTimeline() {
  const { timeline } = shown;
  const hasShares = state.by || timeline?.series.some((it) => it.value);
  byId("overview").hidden = !timeline || (!hasTimeline() && !hasShares);
  if (!timeline) return;
  const [layers, isTimed] = [layersOf(timeline), hasTimeline()];
  const sum = layers.reduce((all, layer) => all + layer.total, 0);
  [byId("plot").hidden, byId("shares").hidden] = [!isTimed, isTimed];
  byId("range-tools").hidden = !state.selection;
  byId("hint").hidden = !isTimed || Boolean(state.selection);
  byId("measure").textContent = `${isTimed ? rateTitle(timeline.measure) : "Share"} by`;
  const keys = [...new Set([...timeline.keys, state.by])].filter((key) => key && key !== BY_FUNCTION);
  const usual = [["", "container or process"], ...(isTimed ? [[BY_FUNCTION, "function"]] : [])];
  setOptions("by", [...usual, ...keys.map((key) => [key, key])], state.by);
  const entries = layers.map(({ key, value, name, colour, total }) => {
    const content = [swatch(colour), make("span.clip", name), make("span.muted", percent(total, sum))];
    if (key === BY_FUNCTION) return button("entry", `Chart ${value.split("\t")[2]}`, () => update({ chosen: value }), ...content);
    const filter = (/** @type {MouseEvent} */ event) => addFilter(key, value, event.shiftKey);
    return key ? button("entry", `Show only ${key}=${value}. With Shift, leave it out`, filter, ...content) : make("span.entry", ...content);
  });
  fill(byId("legend"), entries);
  const marked = MARK_KINDS.filter((kind) => timeline.marks.some((mark) => troubleTexts(mark)[kind]));
  const markNames = { throttled: "throttled", late: "late ticks", lost: "lost samples" };
  fill(byId("mark-legend"), marked.map((kind) => make("span.entry.mark", swatch(themed(kind)), markNames[kind])));
  const shares = layers.map(({ name, colour, total }) => {
    const share = Object.assign(swatch(colour), { title: `${name}: ${amount(total, timeline.measure.unit)}` });
    share.style.flexGrow = String((1000 * total) / sum);
    return share;
  });
  fill(byId("shares"), shares);
  if (isTimed && shown.range) drawTimeline(timeline, shown.range, marked);
  renderBands();
}

/**
 * @param {Timeline} timeline
 * @param {Span} range
 * @param {("throttled" | "late" | "lost")[]} marked
 */
function drawTimeline(timeline, range, marked) {
  const [{ clientWidth: width, clientHeight: height }, { chart }, { unit }] = [byId("plot"), shown, timeline.measure];
  const [pen, top, bottom] = [freshPen("plot-canvas", width, height), 8 + marked.length * (MARK_HEIGHT + 1), height - 22];
  const lane = { top, height: Math.round((bottom - top) * (chart ? 0.42 : 1)) };
  pen.font = pen.font.replace("12px", "11px");
  drawTimes(pen, width, height - 9, range);

  let sums = timeline.covered.map(() => 0);
  // What the sampler missed is the whole host's, and would dwarf a part of it.
  const missed = state.where.length || timeline.measure.name !== "cpu" ? [] : [{ rates: timeline.missed, colour: hatching(pen, themed("late")) }];
  const stacked = [...layersOf(timeline), ...missed].map(({ rates, colour }) => ({ colour, tops: (sums = sums.map((it, at) => it + rates[at])) }));
  const most = drawScale(pen, width, lane, Math.max(...sums), unit);
  for (const { colour, tops } of stacked.reverse()) {
    pen.fillStyle = colour;
    pen.fill(steps(width, lane, most, tops, timeline.covered));
  }
  marked.forEach((kind, row) => {
    pen.fillStyle = themed(kind);
    for (const mark of timeline.marks.filter((it) => troubleTexts(it)[kind])) {
      const xOf = (/** @type {number} */ time) => Math.round(GUTTER + (Math.max(0, time - range[0]) / (range[1] - range[0])) * (width - GUTTER));
      pen.globalAlpha = kind === "late" && isSlight(mark) ? 0.22 : 1;
      pen.fillRect(xOf(mark.from_ms), row * (MARK_HEIGHT + 1), Math.max(2, xOf(mark.to_ms) - xOf(mark.from_ms)), MARK_HEIGHT);
    }
  });
  pen.globalAlpha = 1;

  byId("history").hidden = !chart;
  if (!chart) return;
  const lower = { top: top + lane.height + 28, height: bottom - top - lane.height - 28 };
  const highest = drawScale(pen, width, lower, Math.max(...chart.total_rates), unit);
  [pen.fillStyle, pen.strokeStyle, pen.lineWidth] = [themed("accent"), themed("accent"), 1.5];
  pen.globalAlpha = 0.16;
  pen.fill(steps(width, lower, highest, chart.total_rates, timeline.covered));
  pen.globalAlpha = 0.55;
  pen.fill(steps(width, lower, highest, chart.own_rates, timeline.covered));
  pen.globalAlpha = 1;
  pen.stroke(steps(width, lower, highest, chart.total_rates, timeline.covered, true));
  const total = make("span.entry", make("i.swatch.total"), `total ${amount(chart.total, unit)}`);
  const own = make("span.entry", make("i.swatch.own"), `self ${amount(chart.own, unit)}`);
  fill(byId("history"), [make("b.clip", fittingName(state.chosen.split("\t")[2], fitsIn(width - HISTORY_FIGURES_WIDTH, "600 12px"))), total, own]).style.top = `${lower.top - 23}px`;
}

/** @param {PointerEvent} event */
function describeMoment(event) {
  const { timeline, range, chart } = shown;
  if (!timeline || !range || event.buttons) return hideTip();
  const [time, { measure }] = [timeAt(event.clientX), timeline];
  const share = (time - range[0]) / (range[1] - range[0]);
  const at = Math.min(timeline.covered.length - 1, Math.floor(share * timeline.covered.length));
  byId("crosshair").style.left = `${100 * share}%`;
  const title = make("div.name", spanText(snapped(time, time)));
  if (!timeline.covered[at]) return showTip(event, [title, make("div.origin", "Nothing was recorded")]);
  const layers = layersOf(timeline).filter((layer) => layer.rates[at]);
  const rows = layers.map(({ colour, name, rates }) => [make("span", swatch(colour), name.slice(0, 60)), rate(rates[at], measure)]);
  rows.push(["All", rate(layers.reduce((sum, layer) => sum + layer.rates[at], 0), measure)]);
  if (chart) rows.push(["Function, total", rate(chart.total_rates[at], measure)], ["Function, self", rate(chart.own_rates[at], measure)]);
  const slack = (range[1] - range[0]) / timeline.covered.length;
  const notes = timeline.marks.filter((mark) => mark.from_ms - slack <= time && time < mark.to_ms + slack);
  const mark = notes.find((it) => it.from_ms <= time && time < it.to_ms) ?? notes[0];
  const troubles = MARK_KINDS.map((kind) => {
    const text = mark && troubleTexts(mark)[kind];
    return text && make("div.origin", swatch(themed(kind)), kind === "throttled" ? `${text}: ${mark.cgroup}` : text);
  });
  showTip(event, [title, figures(rows), ...troubles]);
}

export function toggleStacking() {
  if (hasTimeline()) update({ by: state.by === BY_FUNCTION ? "" : BY_FUNCTION });
}

export function setUpTimeline() {
  byId("brush").addEventListener("pointermove", describeMoment);
  byId("brush").addEventListener("pointerleave", hideTip);
  byId("by").addEventListener("change", () => update({ by: field("by").value }));
  new ResizeObserver(renderTimeline).observe(byId("plot"));
}
