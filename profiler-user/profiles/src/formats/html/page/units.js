// Numbers and times as people read them.

/** @type {Record<string, [number, string][]>} */
const SCALES = {
  nanoseconds: [[3.6e12, "h"], [6e10, "min"], [1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]],
  bytes: [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]],
};
const GROUPED = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });

/** @param {number} value */
function threeDigits(value) {
  return value >= 99.95 ? GROUPED.format(value) : value.toFixed(value >= 9.995 ? 1 : 2);
}

/**
 * @param {number} value
 * @param {string} unit
 */
export function amount(value, unit) {
  const [size, sign] = [Math.abs(value), value < 0 ? "−" : ""];
  if (!Object.hasOwn(SCALES, unit) || size < 1) return sign + GROUPED.format(size);
  // What would round to 1,000 ms is 1.00 s.
  const scale = SCALES[unit].find(([step, name]) => size >= 0.9995 * step * (name === "min" ? 2 : 1));
  const [step, name] = scale ?? [1, ""];
  return `${sign}${step === 1 ? GROUPED.format(size) : threeDigits(size / step)} ${name}`;
}

/**
 * @param {number} value
 * @param {string} unit
 */
export function signed(value, unit) {
  return Math.abs(value) < 0.5 ? "0" : (value > 0 ? "+" : "") + amount(value, unit);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${GROUPED.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

/**
 * @param {number} before
 * @param {number} now
 */
export function growth(before, now) {
  if (!before || !now) return before ? "gone" : now ? "new" : "";
  return now > 3 * before ? `${threeDigits(now / before)}×` : (now < before ? "−" : "+") + percent(Math.abs(now - before), before);
}

/**
 * Whether it is what there was at one moment, such as the memory in use. `LEVELS` in value_type.rs has the same.
 * @param {string} sampleTypeName
 */
export function isLevel(sampleTypeName) {
  return ["inuse_space", "inuse_objects"].includes(sampleTypeName);
}

/**
 * A second of CPU time in each second is one core. Of any other time, it is one thread. A level has no rate.
 * @param {number} perSecond
 * @param {Measure} measure
 */
export function rate(perSecond, { name, unit }) {
  if (isLevel(name)) return amount(perSecond, unit);
  if (unit !== "nanoseconds") return `${amount(perSecond, unit)}/s`;
  const busy = perSecond / 1e9;
  return `${busy > 0 && busy < 0.095 ? Number(busy.toPrecision(2)) : threeDigits(busy)} ${name === "cpu" ? "cores" : "threads"}`;
}

/**
 * How the page marks values that were multiplied. Empty for those that are as measured.
 * @param {number} factor
 */
export function scaledBy(factor) {
  return factor === 1 ? "" : `scaled ×${Number(factor.toPrecision(Math.abs(factor - 1) < 0.01 ? 5 : 3))}`;
}

/**
 * @param {number} time
 * @param {number} step The smallest difference that must show, in milliseconds.
 */
export function clock(time, step = 1000) {
  const date = new Date(time);
  const tenths = step < 1000 ? `.${Math.floor(date.getMilliseconds() / 100)}` : "";
  return date.toTimeString().slice(0, step < 60_000 ? 8 : 5) + tenths;
}

/** @param {number} time */
export function day(time) {
  const year = new Date(time).getFullYear();
  return DAY.format(time) + (year === new Date().getFullYear() ? "" : ` ${year}`);
}

/**
 * @param {Span} span
 * @param {Span | null} context If that is all on the span's day, the day goes without saying.
 */
export function spanText([from, to], context = null) {
  const step = to - from < 5000 ? 100 : 1000;
  if (context?.concat(to).every((time) => day(time) === day(from))) return `${clock(from, step)} – ${clock(to, step)}`;
  return `${day(from)}, ${clock(from, step)} – ${day(from) === day(to) ? "" : `${day(to)}, `}${clock(to, step)}`;
}

/** Makes a function that rounds a series of values, so that their sum is the rounded sum. */
export function rounding() {
  let owed = 0;
  return (/** @type {number} */ exact) => {
    const rounded = Math.round(exact + owed);
    owed += exact - rounded;
    return rounded;
  };
}

/** @param {Trouble} trouble */
export function troubleTexts({ lost, late_ticks, stalled_ns, throttled_ns }) {
  const stalled = stalled_ns ? `, stalled ${amount(stalled_ns, "nanoseconds")}` : "";
  return {
    lost: lost ? `${counted(lost, "sample")} lost` : "",
    late: late_ticks || stalled_ns ? counted(late_ticks, "late tick") + stalled : "",
    throttled: throttled_ns ? `throttled ${amount(throttled_ns, "nanoseconds")}` : "",
  };
}
