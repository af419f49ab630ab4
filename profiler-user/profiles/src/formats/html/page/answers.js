// Remembers what the source has answered.

/**
 * Remembers the last answer, and calls off a question that has been replaced.
 * @template T
 * @returns {(question: unknown[], ask: (signal: AbortSignal) => Promise<T>) => Promise<T>}
 */
export function lastAnswer() {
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
