// Gets data from the server that sent the page.

/**
 * @param {Query | null} query
 * @param {Record<string, string>} more
 */
function parameters(query, more = {}) {
  const range = query?.range ? { from: String(query.range[0]), to: String(query.range[1]) } : undefined;
  const all = new URLSearchParams({ ...range, ...more });
  query?.where.forEach((filter) => all.append("where", filter));
  if (query?.sampleType) all.set("sample_type", query.sampleType);
  return all;
}

/** @param {GraphQuery} query */
function graphParameters({ before, isBottomUp }) {
  return { ...(before && { base: String(parameters(before)) }), ...(isBottomUp && { bottom_up: "1" }) };
}

/** @param {string} key */
function symbolParameters(key) {
  const [kind, binary, name] = key.split("\t");
  return { kind, binary, name };
}

/**
 * @param {string} path
 * @param {Query | null} query
 * @param {Record<string, string>} more
 * @param {AbortSignal} [signal]
 */
async function request(path, query, more, signal) {
  // Not relative to the document, whose address may hold a password.
  const url = new URL(path, location.origin + location.pathname);
  url.search = String(parameters(query, more));
  const response = await fetch(url, { signal }).catch(() => {
    throw new Error("the profiler does not answer; it may have stopped");
  });
  if (!response.ok) throw new Error((await response.text()).trim().slice(0, 500) || `HTTP ${response.status}`);
  return response;
}

/** @type {Source} */
export const servedSource = {
  overview: async (signal) => (await request("api/overview", null, {}, signal)).json(),
  timeline: async (query, by, signal) => (await request("api/timeline", query, by ? { by } : {}, signal)).json(),
  graph: async (query, signal) => (await request("api/graph", query.now, graphParameters(query), signal)).json(),
  labels: async (query, key, signal) => (await request("api/labels", query, { key }, signal)).json(),
  lines: async (query, key, signal) => (await request("api/lines", query, symbolParameters(key), signal)).json(),
  history: async (query, key, signal) => (await request("api/history", query, symbolParameters(key), signal)).json(),
  neighbours: async (query, key, signal) => (await request("api/neighbours", query.now, { ...graphParameters(query), ...symbolParameters(key) }, signal)).json(),
  search: async (query, pattern, signal) => (await request("api/search", query.now, { ...graphParameters(query), pattern }, signal)).json(),
  async download(view, format) {
    const more = { format, zoom: view.zoom, base_scale: String(view.factor), ...graphParameters(view) };
    return (await request("download", view.now, more)).blob();
  },
};
