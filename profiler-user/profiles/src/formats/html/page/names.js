// Shorter forms of function names, for where there is little room, and a search that finds those forms too.

/** A bracket, a word, or an operator whose name would pass for brackets. */
const NAME_TOKEN = /\boperator ?(?:\(\)|\[\]|<=>|<<=?|>>=?|[<>]=?|->\*?)|->|\w+|./gs;
/** What follows one of these says too little alone: a closure, a compiler's suffix, a file's ending. */
const SEPARATOR = /(?:::|\/|\.)(?![{\d=]|<(?:locals|lambda|genexpr|\w+comp)>|(?:func\d+|constprop|isra|part|cold|llvm|lto_priv|so|py)\b)(.+)/s;
/** A file, or a note in brackets, after the function. */
const NAME_ENDING = /(?: \([^()]*\)| \[[^[\]]*\])+$|[ :](?:file:\/\/|node:|\/)\S*$/;
/** How deeply the brackets that a search passes over may nest, and how long its text may be for that. */
const SKIPPED_DEPTH = 10;
const MAX_SKIPPING_LETTERS = 160;

/**
 * Without arguments of any kind, traits, and the brackets of Go's `(*Type).Method`.
 * @param {string} name
 */
function bareName(name) {
  // The text so far, and that in each bracket that is still open.
  const levels = [""];
  for (const { 0: token, index } of name.matchAll(NAME_TOKEN)) {
    if ("<([".includes(token)) {
      levels.push(token);
    } else if (">)]".includes(token) && levels.length > 1) {
      const [before, opened] = levels.splice(-2);
      levels.push(withGroup(before, opened + token, name.startsWith("::", index + 1)));
    } else {
      levels[levels.length - 1] += token;
    }
  }
  return levels.join("").replace(/ const(?=$|::| )/g, "");
}

/**
 * @param {string} before
 * @param {string} group With its brackets.
 * @param {boolean} isScope Whether `::` follows.
 */
function withGroup(before, group, isScope) {
  const [ending, inner] = [before.slice(-3), group.slice(1, -1)];
  if (/\w::$/.test(ending) && group[0] === "<") return before.slice(0, -2);
  if (/[\w)\]<>=+-]$/.test(ending)) return before;
  if (group[0] === "<" && isScope) return before + inner.replace(/ as .*/s, "");
  if (group[0] === "(" && ending.endsWith(".")) return before + inner.replace(/^\*/, "");
  return before + group;
}

/**
 * Ever shorter: without arguments and traits, then without outer namespaces. The function's own name goes last.
 * @param {string} name
 */
export function* shortNames(name) {
  yield name;
  if (name.startsWith("[")) return;
  const bare = bareName(name);
  const ending = NAME_ENDING.exec(bare)?.[0] ?? "";
  // A note in brackets may be all that tells two functions apart, so it stays for longer than a namespace.
  const note = /[)\]]$/.test(ending) ? ending : "";
  let own = bare.slice(0, bare.length - ending.length);
  for (let tail = own; tail; tail = SEPARATOR.exec(tail)?.[1] ?? "") yield (own = tail) + note;
  if (note) yield own;
}

/**
 * The longest form that fits, or else the shortest.
 * @param {string} name
 * @param {(form: string) => boolean} fits
 */
export function fittingName(name, fits) {
  let form = name;
  for (form of shortNames(name)) {
    if (fits(form)) break;
  }
  return form;
}

/**
 * @param {string} name
 * @param {number} letters
 */
export function shortName(name, letters) {
  return fittingName(name, (form) => form.length <= letters);
}

/**
 * A regular expression for the names that have this text, whole or in a shorter form. The server runs it too, so it
 * keeps to the syntax that both know.
 * @param {string} text
 */
export function patternOfText(text) {
  const escaped = (/** @type {string} */ part) => part.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const shown = text.replace(/(?<=.)…$/, "");
  if (shown.length > MAX_SKIPPING_LETTERS) return escaped(shown);
  let inner = String.raw`[^<>()\[\]]*`;
  for (let depth = 1; depth < SKIPPED_DEPTH; depth++) inner = String.raw`(?:[^<>()\[\]]|[<(\[]${inner}[>)\]])*`;
  const dropped = String.raw`(?:(?:(?:::)?[<(\[]| as )${inner}[>)\]]| const|[>)])*`;
  const parts = shown.split(/(?<=[\w)])(?=::|[. &*])/);
  return parts.map((part) => escaped(part).replace(/^\\\./, String.raw`\.(?:\(\*?)?`)).join(dropped);
}
