// Keeps the data in step with the view, and follows new windows.

import { lastAnswer } from "./answers.js";
import { makeExactLoader } from "./exact.js";
import { noteOverview } from "./live.js";
import { IDLE_LABEL, REACHES, canSetIdleAside, isComparing, isLive, queryFor, reach, scaling, shown, state, timelineQuery, update } from "./state.js";
import { buildTree } from "./tree.js";

const POLL_MS = 1000;
/** Following new windows takes the server at most about one part in this many of its time. */
const REST_FACTOR = 10;

/** @returns {Span | null} None if the profiles do not say when they were taken. */
function timelineRange() {
  const [first, last] = shown.overview?.extent ?? [0, 0];
  if (!first || first >= last) return shown.overview?.can_grow ? state.view : null;
  // A file's end is not a whole millisecond.
  return state.view ?? [Math.max(first, last - REACHES[reach()]), last + (shown.overview?.can_grow ? 0 : 1)];
}

/**
 * @param {Source} source
 * @param {() => void} render
 * @param {() => void} renderOverview For when the graph is as it was, as after a zoom that only loads a history.
 */
export function makeLoader(source, render, renderOverview) {
  /** @type {[ReturnType<typeof lastAnswer<Timeline>>, ReturnType<typeof lastAnswer<Chart | null>>]} */
  const [timelineOf, chartOf] = [lastAnswer(), lastAnswer()];
  /** @type {ReturnType<typeof lastAnswer<Graph>>} */
  const graphOf = lastAnswer();
  /** @type {ReturnType<typeof lastAnswer<[string, number][]>>} */
  const idleOf = lastAnswer();
  const exactOf = makeExactLoader(source);
  const status = { question: "", round: 0, isLoading: false, restsUntil: 0, chosen: "", scale: "" };

  /** @param {unknown} error */
  function fail(error) {
    Object.assign(shown, { error: /** @type {Error} */ (error).message, isOutdated: true });
    status.question = "";
  }

  /** Until it is done, what was loaded before stays in view. */
  async function load() {
    const range = timelineRange();
    const whole = timelineQuery(range);
    const asked = { now: queryFor("now", range), before: isComparing() ? queryFor("before", range) : null, isBottomUp: false };
    const question = JSON.stringify([whole, asked, state.by, state.chosen, scaling(), state.search, state.bottomUp]);
    if (!shown.overview || question === status.question) return;
    const [round, started, scale] = [++status.round, performance.now(), scaling()];
    Object.assign(status, { question, isLoading: true });
    if (status.chosen !== state.chosen) [shown.chart, status.chosen] = [null, state.chosen];
    document.body.setAttribute("aria-busy", "true");
    const earlierTree = shown.tree;
    try {
      const withIdle = { ...asked.now, where: state.where };
      const [graph, timeline, chart, idleValues] = await Promise.all([
        graphOf([asked], (signal) => source.graph(asked, signal)),
        timelineOf([whole, state.by], (signal) => source.timeline(whole, state.by, signal)),
        state.chosen && range ? chartOf([whole, state.chosen], (signal) => source.history(whole, state.chosen, signal)) : null,
        canSetIdleAside() ? idleOf([withIdle], (signal) => source.labels(withIdle, IDLE_LABEL, signal)) : [],
      ]);
      if (round !== status.round) return;
      const tree = shown.tree?.graph === graph && status.scale === scale ? shown.tree : buildTree(graph, scale);
      const idle = idleValues.find(([value]) => value === "true")?.[1] ?? 0;
      const loaded = { range, timeline, chart, idle, tree, asked, error: "", isOutdated: false };
      if (!shown.tree) {
        // The first graph does not wait for the rest.
        Object.assign(shown, loaded);
        status.scale = scale;
        if (graph.is_thinned && (state.chosen || state.search || state.bottomUp)) render();
        // For the benchmark. A task that is queued in a frame runs once that frame is painted.
        requestAnimationFrame(() => setTimeout(() => performance.mark("drawn")));
      }
      const exact = await exactOf(tree, asked, scale);
      if (round !== status.round) return;
      Object.assign(shown, loaded, { exact });
      status.scale = scale;
    } catch (error) {
      if (round !== status.round) return;
      fail(error);
    }
    Object.assign(status, { isLoading: false, restsUntil: started + REST_FACTOR * (performance.now() - started) });
    if (shown.tree === earlierTree && !shown.exact) renderOverview();
    else render();
    document.body.setAttribute("aria-busy", "false");
  }

  async function poll() {
    const isDue = !status.isLoading && !document.hidden && performance.now() > status.restsUntil;
    if (!shown.overview || (isDue && (isLive() || shown.error))) {
      try {
        const overview = await source.overview(AbortSignal.timeout(120_000));
        const isDifference = overview.sources.join() === "base,new";
        if (isDifference && !shown.overview && !location.hash) update({ before: "base", after: "new" }, false);
        noteOverview(overview);
        await load();
      } catch (error) {
        fail(error);
        render();
        document.body.setAttribute("aria-busy", "false");
      }
    }
    setTimeout(poll, POLL_MS);
  }

  return { load, poll };
}
