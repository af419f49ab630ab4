// Zoom, search and details for a flame graph that is already drawn. Names only ever pass through textContent.
"use strict";

(() => {
  /**
   * @typedef {object} Box
   * @property {Element} group
   * @property {Element} rect
   * @property {Element | null} label
   * @property {number} depth
   * @property {number} start The weight of everything to its left.
   * @property {number} weight
   * @property {string} name
   * @property {string} figures
   * @property {string} binary
   */

  const SVG = "http://www.w3.org/2000/svg";
  const HTML = "http://www.w3.org/1999/xhtml";
  const page = document.documentElement;
  const graph = required(document.getElementById("graph"));
  const margin = Number(graph.dataset.margin);
  const inset = Number(graph.dataset.inset);
  const columnWidth = Number(graph.dataset.column);
  const isComplete = graph.dataset.omitted === "0";
  // From left to right, each before those that it contains. The list is copied first, because a live one
  // is searched from its start again after each change to the page.
  const boxes = [...graph.children].map(readBox);
  const boxOfRect = new Map(boxes.map((box) => [/** @type {EventTarget | null} */ (box.rect), box]));
  const root = required(boxes[0]);
  let focus = root;

  const overlay = page.appendChild(document.createElementNS(SVG, "foreignObject"));
  const controls = add(overlay, "div", { id: "controls" });
  const matched = add(controls, "output", {});
  const query = add(controls, "input", { placeholder: "Search (Ctrl-F)", "aria-label": "Search" });
  const reset = add(controls, "button", { title: "Click a box to zoom in. Esc zooms out." }, "Reset zoom");
  const details = add(overlay, "div", { id: "details", hidden: "" });

  /**
   * @template T
   * @param {T | null | undefined} value
   * @returns {T}
   */
  function required(value) {
    if (value === null || value === undefined) throw new Error("the flame graph is incomplete");
    return value;
  }

  /**
   * @param {Element} element
   * @param {Record<string, string | number>} attributes
   */
  function set(element, attributes) {
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  }

  /**
   * @template {keyof HTMLElementTagNameMap} Tag
   * @param {Element} parent
   * @param {Tag} tag
   * @param {Record<string, string>} attributes
   */
  function add(parent, tag, attributes, text = "") {
    const element = /** @type {HTMLElementTagNameMap[Tag]} */ (document.createElementNS(HTML, tag));
    set(element, attributes);
    element.textContent = text;
    return parent.appendChild(element);
  }

  /**
   * Also removes the box's title, which the browser would show on top of our details.
   * @param {Element} group
   * @returns {Box}
   */
  function readBox(group) {
    const [title, rect, label = null] = group.children;
    const [depth = 0, start = 0, weight = 0] = required(group.getAttribute("data-span")).split(" ").map(Number);
    const [summary = "", binary = ""] = required(title?.textContent).split("\n");
    title?.remove();
    const split = summary.lastIndexOf(" (");
    const figures = summary.slice(split + 2, -1).replaceAll(", ", " · ");
    return { group, rect: required(rect), label, depth, start, weight, name: summary.slice(0, split), figures, binary };
  }

  /**
   * @param {Box} outer
   * @param {Box} inner
   */
  function contains(outer, inner) {
    return inner.depth >= outer.depth && inner.start >= outer.start && inner.start < outer.start + outer.weight;
  }

  /**
   * East Asian scripts and emoji take two columns.
   * @param {string} text
   * @param {number} limit
   */
  function shortened(text, limit) {
    let used = 0;
    let kept = "";
    for (const character of text) {
      used += character < "\u2e80" ? 1 : 2;
      if (used > limit) return `${kept}…`;
      if (used < limit) kept += character;
    }
    return text;
  }

  /**
   * @param {Box} box
   * @param {number} x
   * @param {number} width
   */
  function place(box, x, width) {
    set(box.rect, { x, width: width - Math.min(1, width / 4) });
    const columns = Math.floor((width - 2 * inset) / columnWidth);
    if (columns < 3) {
      box.label?.remove();
      box.label = null;
      return;
    }
    box.label ??= box.group.appendChild(document.createElementNS(SVG, "text"));
    set(box.label, { x: x + inset, y: Number(box.rect.getAttribute("y")) + 13 });
    box.label.textContent = shortened(box.name, columns);
  }

  function draw() {
    const width = Math.max(page.getBoundingClientRect().width - 2 * margin, 1);
    const scale = width / focus.weight;
    for (const box of boxes) {
      const isInside = contains(focus, box);
      const isAncestor = !isInside && contains(box, focus);
      box.group.classList.toggle("ancestor", isAncestor);
      box.group.classList.toggle("hidden", !isInside && !isAncestor);
      if (isAncestor) place(box, margin, width);
      if (isInside) place(box, margin + (box.start - focus.start) * scale, box.weight * scale);
    }
    reset.disabled = focus === root;
  }

  /** @param {Box} box */
  function zoom(box) {
    focus = box;
    details.hidden = true;
    draw();
    search();
  }

  /**
   * Names are full of `(`, `*` and `[`, so the text is a regular expression only if no name holds it.
   * Case matters only once the text has a capital.
   * @param {string} text
   * @returns {(name: string) => boolean}
   */
  function matcher(text) {
    const ignoresCase = text === text.toLowerCase();
    /** @param {string} name */
    const literally = (name) => (ignoresCase ? name.toLowerCase() : name).includes(text);
    try {
      const expression = new RegExp(text, ignoresCase ? "i" : "");
      return boxes.some((box) => literally(box.name)) ? literally : (name) => expression.test(name);
    } catch {
      return literally;
    }
  }

  /**
   * The weight under `found`, with a match inside another counted once.
   * @param {Box[]} found
   * @param {Box} within
   */
  function shareOf(found, within) {
    let covered = 0;
    let edge = within.start;
    for (const box of found) {
      const end = Math.min(box.start + box.weight, within.start + within.weight);
      covered += Math.max(0, end - Math.max(box.start, edge));
      edge = Math.max(edge, end);
    }
    return `${((100 * covered) / within.weight).toFixed(2)}%`;
  }

  function search() {
    const isSearching = query.value !== "";
    const matches = isSearching ? matcher(query.value) : () => false;
    const found = boxes.filter((box) => box.group.classList.toggle("match", box !== root && matches(box.name)));
    graph.classList.toggle("searching", isSearching);
    // Boxes that were too small to draw may match as well.
    const overall = `Matched ${isComplete ? "" : "at least "}${shareOf(found, root)}`;
    const zoomed = focus === root ? "" : ` (${shareOf(found, focus)} of this view)`;
    matched.textContent = isSearching ? overall + zoomed : "";
  }

  /** @param {MouseEvent} event */
  function showDetails(event) {
    const box = boxOfRect.get(event.target);
    details.hidden = !box;
    if (!box) return;
    details.replaceChildren();
    add(details, "div", { class: "name" }, box.name);
    add(details, "div", {}, box.figures);
    add(details, "div", { class: "binary" }, box.binary);
    const frame = page.getBoundingClientRect();
    const { offsetWidth: width, offsetHeight: height } = details;
    const fitsBelow = event.clientY + 18 + height <= Math.min(window.innerHeight, frame.bottom);
    const top = fitsBelow ? event.clientY + 18 : Math.max(0, event.clientY - 12 - height);
    details.style.left = `${Math.max(0, Math.min(event.pageX + 12, frame.width - width - 8))}px`;
    details.style.top = `${top - frame.top}px`;
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "f") {
      event.preventDefault();
      query.focus();
      query.select();
    } else if (event.key === "Escape") {
      const wasSearching = query.value !== "";
      query.value = "";
      query.blur();
      zoom(wasSearching ? focus : root);
    }
  }

  // As a picture the graph has a fixed size and scales. As a page it takes the window's width.
  page.removeAttribute("viewBox");
  set(page, { class: "live" });
  if (graph.dataset.fixed === undefined) set(page, { width: "100%" });
  page.style.minHeight = "100%";
  set(overlay, { id: "overlay", width: "100%", height: "100%" });
  graph.addEventListener("click", (event) => zoom(boxOfRect.get(event.target) ?? focus));
  graph.addEventListener("mousemove", showDetails);
  graph.addEventListener("mouseleave", () => (details.hidden = true));
  reset.addEventListener("click", () => zoom(root));
  query.addEventListener("input", search);
  window.addEventListener("keydown", onKey);
  window.addEventListener("resize", draw);
  draw();
})();
