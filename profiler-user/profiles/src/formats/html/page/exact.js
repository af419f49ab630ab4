// Asks for the figures that would come out wrong if they were computed from the tree, as when that is thinned.

import { lastAnswer } from "./answers.js";
import { canTurn } from "./boxes.js";
import { state } from "./state.js";
import { buildTree, searchPattern } from "./tree.js";

/**
 * @param {Source} source
 * @returns {(tree: Tree, asked: GraphQuery, scale: string) => Promise<Exact | null>}
 */
export function makeExactLoader(source) {
  /** @type {[ReturnType<typeof lastAnswer<Tree>>, ReturnType<typeof lastAnswer<number[]>>, ReturnType<typeof lastAnswer<Neighbours[]>>]} */
  const [bottomUpOf, totalsOf, neighboursOf] = [lastAnswer(), lastAnswer(), lastAnswer()];
  return async (tree, asked, scale) => {
    const [{ search, neighbours }, { search: text, chosen: key }] = [source, state];
    if (canTurn(tree.graph) || !search || !neighbours) return null;
    const loadBottomUp = () => bottomUpOf([asked, scale], async (signal) => buildTree(await source.graph({ ...asked, isBottomUp: true }, signal), scale));
    const loadSearch = async () => {
      const pattern = searchPattern(tree, text).source;
      try {
        return { text, error: "", totals: await totalsOf([asked, pattern], (signal) => search(asked, pattern, signal)) };
      } catch (error) {
        // The server knows fewer kinds of regular expression than the browser, which is no fault of the whole page.
        return { text, error: /** @type {Error} */ (error).message, totals: [] };
      }
    };
    const loadChosen = async () => ({ key, sides: await neighboursOf([asked, key], (signal) => neighbours(asked, key, signal)) });
    const { is_thinned } = tree.graph;
    const [bottomUp, found, chosen] = await Promise.all([
      state.bottomUp ? loadBottomUp() : null,
      is_thinned && text ? loadSearch() : null,
      is_thinned && key ? loadChosen() : null,
    ]);
    return { bottomUp, search: found, chosen };
  };
}
