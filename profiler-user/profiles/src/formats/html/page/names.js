// Shorter forms of function names, for where there is little room.

/** What follows one of these says too little alone: a closure, a compiler's suffix, a file's ending. */
const SEPARATOR = /(?:::|\/|\.)(?![{\d]|(?:func\d+|constprop|isra|part|cold|llvm|lto_priv|so|py)\b)(.+)/;

/**
 * Ever shorter: without arguments and traits, then without outer namespaces.
 * @param {string} name
 */
export function* shortNames(name) {
  yield name;
  if (name.startsWith("[")) return;
  let short = name.slice(0, 2000);
  for (let round = 0; round < 8; round++) {
    short = short.replace(/(?<=\w)((::)?<[^<>]*>|\([^()]*\)( const)?)/g, "").replace(/(?<!\w|::)<([^<>]*?)( as [^<>]*)?>(?=::)/g, "$1");
  }
  // Go's `(*Type).Method`, and the place after a script's function.
  short = short.replace(/\.\(\*?([^()]*)\)/, ".$1").replace(/[ :](file:\/\/|node:|\/)\S*$/, "");
  for (let tail = short; tail; tail = SEPARATOR.exec(tail)?.[1] ?? "") yield tail;
}

/**
 * The longest form that has at most this many letters, or else the shortest.
 * @param {string} name
 * @param {number} letters
 */
export function shortName(name, letters) {
  const names = [...shortNames(name)];
  return names.find((it) => it.length <= letters) ?? names[names.length - 1];
}
