// Sums a function's lines from an .html file, which holds their values but no source.

/**
 * @param {EmbeddedLines[]} profiles
 * @param {string} key The function's.
 * @param {{isTaken: boolean[], column: number, columns: number}} selection Which label sets and which sample type.
 * @returns {Listing[]}
 */
export function savedListings(profiles, key, { isTaken, column, columns }) {
  const name = key.slice(key.indexOf("\t") + 1);
  const holders = profiles.filter(({ functions }) => Object.hasOwn(functions, name));
  if (!holders.length) throw new Error("this file does not hold them; use profiler annotate or profiler serve");
  /** @type {Map<string, Map<number, SourceLine>>} */
  const byFile = new Map();
  for (const { files, functions } of holders) {
    const [rows, length] = [functions[name], 3 + 2 * columns];
    for (let at = 0; at < rows.length; at += length) {
      const [file, number, set, ...values] = rows.slice(at, at + length);
      const [own, total] = values.slice(2 * column);
      if (!isTaken[set] || !total) continue;
      const lines = byFile.get(files[file]) ?? new Map();
      const sum = lines.get(number) ?? { own: 0, total: 0 };
      lines.set(number, { number, own: sum.own + own, total: sum.total + total, text: null });
      byFile.set(files[file], lines);
    }
  }
  const listings = [...byFile].map(([file, lines]) => {
    const notes = ["A saved page holds no source. Open the file to see it beside these lines."];
    return { file, found: null, notes: file ? notes : [], lines: [...lines.values()].sort((a, b) => a.number - b.number) };
  });
  const weight = (/** @type {Listing} */ { lines }) => lines.reduce((most, line) => Math.max(most, line.total), 0);
  return listings.sort((a, b) => weight(b) - weight(a));
}
