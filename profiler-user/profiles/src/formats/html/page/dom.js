// Builds elements. Strings only ever become text nodes.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @param {string} name A tag and its classes, as in `span.muted.small`.
 * @param {...Child} children
 */
export function make(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, children);
}

/**
 * If one of the old children had the focus, the new one with its `data-key` gets it.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
export function fill(element, children) {
  const active = document.activeElement;
  const key = active instanceof HTMLElement && element.contains(active) ? active.dataset.key : undefined;
  element.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
  if (key !== undefined) {
    const keyed = /** @type {NodeListOf<HTMLElement>} */ (element.querySelectorAll("[data-key]"));
    [...keyed].find((it) => it.dataset.key === key)?.focus({ preventScroll: true });
  }
  return element;
}

/**
 * @param {string} classes
 * @param {string} title
 * @param {(event: MouseEvent) => void} press
 * @param {...Child} children
 */
export function button(classes, title, press, ...children) {
  const element = make(`button.${classes}`, ...children);
  element.title = element.dataset.key = title;
  element.addEventListener("click", press);
  return element;
}

/** @param {string} colour */
export function swatch(colour) {
  const element = make("i.swatch");
  element.style.background = colour;
  return element;
}

/**
 * Leaves an unchanged list alone, so that a refresh does not close it.
 * @param {string} id
 * @param {string[][]} options Values and their labels.
 * @param {string} chosen
 */
export function setOptions(id, options, chosen) {
  const [select, signature] = [field(id), JSON.stringify(options)];
  if (select.dataset.options !== signature) {
    select.dataset.options = signature;
    select.replaceChildren(...options.map(([value, label]) => new Option(label, value)));
  }
  select.value = chosen;
}

/**
 * @param {string} id
 * @param {boolean} isPressed
 */
export function setPressed(id, isPressed) {
  byId(id).setAttribute("aria-pressed", String(isPressed));
}

/**
 * Gives a canvas the screen's resolution, and clears it.
 * @param {string} id
 * @param {number} width
 * @param {number} height
 */
export function freshPen(id, width, height) {
  const canvas = /** @type {HTMLCanvasElement} */ (byId(id));
  [canvas.width, canvas.height] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = /** @type {Pen} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  pen.textBaseline = "middle";
  return pen;
}

const ruler = /** @type {Pen} */ (document.createElement("canvas").getContext("2d"));

/**
 * Makes a test of whether a text is at most this wide.
 * @param {number} pixels
 * @param {string} font Its weight and size.
 */
export function fitsIn(pixels, font) {
  const wholeFont = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return (/** @type {string} */ text) => {
    if (ruler.font !== wholeFont) ruler.font = wholeFont;
    return text.length * 2 < pixels && ruler.measureText(text).width <= pixels;
  };
}
