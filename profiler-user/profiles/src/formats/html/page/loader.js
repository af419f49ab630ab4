// Keeps the data in step with the view, and follows new windows.

import { renderLive } from "./header.js";
import { REACHES, isComparing, isLive, queryFor, reach, scaling, shown, state, update } from "./state.js";
import { buildTree } from "./tree.js";

const POLL_MS = 1000;
/** Following new windows takes the server at most about one part in this many of its time. */
const REST_FACTOR = 10;

/** @returns {Span | null} None if the profiles do not say when they were taken. */
function timelineRange() {
  const [first, last] = shown.overview?.extent ?? [0, 0];
  if (!first || first >= last) return state.view;
  // A file's end is not a whole millisecond.
  return state.view ?? [Math.max(first, last - REACHES[reach()]), last + (shown.overview?.can_grow ? 0 : 1)];
}

/**
 * Remembers the last answer, and calls off a question that has been replaced.
 * @template T
 * @returns {(question: unknown[], ask: (signal: AbortSignal) => Promise<T>) => Promise<T>}
 */
function lastAnswer() {
  /** @type {{key: string, answer: Promise<T>, asking: AbortController} | null} */
  let last = null;
  return (question, ask) => {
    const key = JSON.stringify(question);
    if (last?.key === key) return last.answer;
    last?.asking.abort();
    const asking = new AbortController();
    const mine = (last = { key, answer: ask(asking.signal), asking });
    mine.answer.catch(() => (mine.key = ""));
    return mine.answer;
  };
}

/**
 * @param {Source} source
 * @param {() => void} render
 */
export function makeLoader(source, render) {
  /** @type {[ReturnType<typeof lastAnswer<Timeline>>, ReturnType<typeof lastAnswer<Chart | null>>]} */
  const [timelineOf, chartOf] = [lastAnswer(), lastAnswer()];
  /** @type {ReturnType<typeof lastAnswer<Graph>>[]} */
  const [graphOf, baseOf] = [lastAnswer(), lastAnswer()];
  const status = { question: "", round: 0, isLoading: false, restsUntil: 0, chosen: "", scale: "" };

  /** Until it is done, what was loaded before stays in view. */
  async function load() {
    const range = timelineRange();
    const whole = { range, where: state.where };
    const [now, before] = /** @type {const} */ (["now", "before"]).map((side) => queryFor(side, range));
    const question = JSON.stringify([whole, now, isComparing() && before, state.by, state.chosen, scaling()]);
    if (!shown.overview || question === status.question) return;
    const [round, started, scale] = [++status.round, performance.now(), scaling()];
    Object.assign(status, { question, isLoading: true });
    if (status.chosen !== state.chosen) [shown.chart, status.chosen] = [null, state.chosen];
    document.body.setAttribute("aria-busy", "true");
    try {
      const [graph, timeline, base, chart] = await Promise.all([
        graphOf([now], (signal) => source.graph(now, signal)),
        timelineOf([whole, state.by], (signal) => source.timeline(whole, state.by, signal)),
        isComparing() ? baseOf([before], (signal) => source.graph(before, signal)) : null,
        state.chosen && range ? chartOf([whole, state.chosen], (signal) => source.history(whole, state.chosen, signal)) : null,
      ]);
      if (round !== status.round) return;
      const isSame = shown.tree?.graph === graph && shown.tree.baseGraph === base && status.scale === scale;
      Object.assign(shown, { range, timeline, chart, error: "", tree: isSame ? shown.tree : buildTree(graph, base, scale) });
      status.scale = scale;
    } catch (error) {
      if (round !== status.round) return;
      [shown.error, status.question] = [/** @type {Error} */ (error).message, ""];
    }
    Object.assign(status, { isLoading: false, restsUntil: started + REST_FACTOR * (performance.now() - started) });
    render();
    document.body.setAttribute("aria-busy", "false");
    // For the benchmark. A task that is queued in a frame runs once that frame is painted.
    if (round === 1) requestAnimationFrame(() => setTimeout(() => performance.mark("drawn")));
  }

  async function poll() {
    const isDue = !status.isLoading && !document.hidden && performance.now() > status.restsUntil;
    if (!shown.overview || (isDue && (isLive() || shown.error))) {
      try {
        const overview = await source.overview(AbortSignal.timeout(120_000));
        const isDifference = overview.sources.join() === "base,new";
        if (isDifference && !shown.overview && !location.hash) update({ before: "base", after: "new" }, false);
        shown.overview = overview;
        await load();
        renderLive();
      } catch (error) {
        [shown.error, status.question] = [/** @type {Error} */ (error).message, ""];
        render();
        document.body.setAttribute("aria-busy", "false");
      }
    }
    setTimeout(poll, POLL_MS);
  }

  return { load, poll };
}
