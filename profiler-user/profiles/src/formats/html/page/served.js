// Gets data from the server that sent the page.

/**
 * @param {string} path
 * @param {Query | null} query
 * @param {Record<string, string>} more
 * @param {AbortSignal} [signal]
 */
async function request(path, query, more, signal) {
  // Not relative to the document, whose address may hold a password.
  const url = new URL(path, location.origin + location.pathname);
  const range = query?.range ? { from: String(query.range[0]), to: String(query.range[1]) } : undefined;
  url.search = String(new URLSearchParams({ ...range, ...more }));
  query?.where.forEach((filter) => url.searchParams.append("where", filter));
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
  graph: async (query, signal) => (await request("api/graph", query, {}, signal)).json(),
  labels: async (query, key, signal) => (await request("api/labels", query, { key }, signal)).json(),
  download: async (query, format) => (await request("download", query, { format })).blob(),
  async history(query, key, signal) {
    const [kind, binary, name] = key.split("\t");
    return (await request("api/history", query, { kind, binary, name }, signal)).json();
  },
};
