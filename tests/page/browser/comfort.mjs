// Long names, narrow windows and the keyboard.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { Visit, startBrowser, startServer, test } from "./driver.mjs";
import { NOON, addWindow, pprof, sample } from "./windows.mjs";

const NESTED = `${"std::pair<int, ".repeat(6)}std::function<void (*)(int)>${">".repeat(6)}`;
/** Each with its shortest form. */
const NAMES = {
  [`storage::engine::Table<${`${NESTED}, `.repeat(30)}int>::insert_row(${NESTED} const&) const`]: "insert_row",
  "<alloc::vec::Vec<T,A> as core::ops::index::Index<I>>::index": "index",
  "std::basic_ostream<char>& std::operator<<<char>(std::basic_ostream<char>&, char const*)": "operator<<",
  "(anonymous namespace)::Cache<int>::operator()(int) const": "operator()",
  "example.com/shop/cart.(*List[go.shape.*example.com/shop.Item]).Push": "Push",
  "com.example.shop.web.controllers.internal.OrderController.<init>": "<init>",
  "shop::detail::helper (src/b.cpp)": "helper",
  "Router.dispatch.<locals>.<lambda>": "dispatch.<locals>.<lambda>",
  "tcp::send(int) [clone .cold]": "send",
};

for (let at = 0; at < 6; at++) {
  const samples = Object.keys(NAMES).map((name, index) => sample("web", `a-rather-long-process-${index}`, `main;${name}`, 100 - index));
  const late = at < 2 ? [] : [sample("web", "api", "main;read@[kernel.kallsyms]", 300), sample("web", "node", "main;render@[jit]", 20)];
  addWindow("a-store-with-quite-a-long-name", NOON + at * 10_000, pprof([...samples, ...late], ["lost: 3", `scope: ${"x".repeat(200)}`]));
}
const [browser, server] = await Promise.all([startBrowser(), startServer("serve", "a-store-with-quite-a-long-name", "--listen", "0")]);

await test("a long name keeps its own function, and a search finds each of its forms", async () => {
  const source = readFileSync(new URL("../../../profiler-user/profiles/src/formats/html/page/names.js", import.meta.url), "utf8");
  const { patternOfText, shortNames } = await import(`data:text/javascript,${encodeURIComponent(source)}`);
  for (const [name, shortest] of Object.entries(NAMES)) {
    const forms = [...shortNames(name)];
    assert.equal(forms.at(-1), shortest);
    for (const form of forms) {
      const pattern = patternOfText(form);
      assert.match(name, new RegExp(pattern));
      const [total] = await (await fetch(`${server.url}api/search?${new URLSearchParams({ pattern })}`)).json();
      assert.ok(total > 5e9, `${form}: ${total}`);
    }
  }

  const visit = await Visit.open(browser, server.url);
  const shown = await visit.text('#functions [title^="storage::"]');
  assert.match(shown, /Table::insert_row$/);
  for (const text of [shown, Object.keys(NAMES)[0]]) assert.match(await visit.search(text), /· 6\.00 s in 1 function$/);
  assert.equal(await visit.search("Table::index"), "No match");
  await visit.click("#search");
  await visit.search("insert_row");
  await visit.click("#functions .function");
  assert.equal(await visit.text("#details h2"), "storage::engine::Table::insert_row");
  await visit.close();
});

/** Runs in the page, and lists the controls and texts that overlap another or reach out of their box or the window. */
function faultsOfLayout() {
  const parts = "button, select, input, h1, h2, b, td, th, dd, .badge, .entry, .chip, #matched, #summary > *, #kinds > *";
  const popover = document.querySelector(":popover-open");
  const elements = [...(popover ?? document.body).querySelectorAll(parts)].filter((it) => it.checkVisibility());
  const name = (/** @type {Element} */ it) => `${it.tagName}#${it.id} "${it.textContent?.slice(0, 30)}"`;
  const faults = [];
  for (const [at, element] of elements.entries()) {
    const box = element.getBoundingClientRect();
    const frame = element.closest(".card, [popover]")?.getBoundingClientRect() ?? { left: 0, right: innerWidth };
    if (box.left < Math.max(0, frame.left) - 1 || box.right > Math.min(innerWidth, frame.right) + 1) faults.push(`${name(element)} sticks out`);
    if (element.matches("td, th") && element.scrollWidth > element.clientWidth + 1) faults.push(`${name(element)} is too narrow`);
    for (let above = element.parentElement; above; above = above.parentElement) {
      const isClipped = getComputedStyle(above).overflowY === "hidden" && box.bottom > above.getBoundingClientRect().bottom + 1;
      if (isClipped) faults.push(`${name(element)} is cut off`);
    }
    // What is scrolled out of one panel lies behind the next.
    const panel = (/** @type {Element} */ it) => it.closest(".list, #details");
    for (const other of elements.slice(at + 1).filter((it) => !element.contains(it) && panel(it) === panel(element))) {
      const { left, right, top, bottom } = other.getBoundingClientRect();
      const overlap = Math.min(right - box.left, box.right - left, bottom - box.top, box.bottom - top);
      if (overlap > 2 && box.width && right > left) faults.push(`${name(element)} overlaps ${name(other)}`);
    }
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  return faults;
}

await test("nothing overlaps or is cut off, however narrow the window", async () => {
  const visit = await Visit.open(browser, `${server.url}#where=comm!%3Da-rather-long-process-7&search=i`);
  await visit.click('#functions [title^="storage::"]');
  for (const view of ["plain", "compared"]) {
    if (view === "compared") await visit.click("#compare");
    for (const width of [340, 600, 920]) {
      await visit.page.setViewportSize({ width, height: 800 });
      await visit.page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn))));
      assert.deepEqual(await visit.page.evaluate(faultsOfLayout), [], `${view} at ${width}`);
    }
  }
  await visit.page.setViewportSize({ width: 340, height: 800 });
  for (const popover of ["notes", "picker", "formats", "help"]) {
    await visit.click(`[popovertarget=${popover}]`);
    assert.deepEqual(await visit.page.evaluate(faultsOfLayout), [], popover);
    await visit.press("Escape");
  }
  await visit.close();
});

await test("the keyboard reaches every control, and its focus shows", async () => {
  const visit = await Visit.open(browser, `${server.url}#where=host%3Dweb`);
  await visit.press("r", "ArrowRight", "b", "ArrowRight", "ArrowRight");
  assert.match(await visit.text("#comparison"), /^Before 12:00:00 – 12:00:10 .* After 12:00:20 – 12:00:30 /);
  await visit.page.locator("#functions tbody button").first().focus();
  await visit.press("ArrowDown", "Enter");
  assert.equal(await visit.text("#details h2"), "render");

  const controls = visit.page.locator(":is(button, select, input, [role=application]):visible:not(:disabled, #function-rows tr + tr *)");
  const count = await controls.count();
  await controls.first().focus();
  for (let at = 1; at < count; at++) {
    await visit.page.keyboard.press("Tab");
    const outline = await controls.nth(at).evaluate((it) => it.matches(":focus") && getComputedStyle(it.closest(".graph:has(#flame:focus)") ?? it).outline);
    assert.match(String(outline), /solid 2px/, `control ${at}`);
  }
  await visit.close();
});

await Promise.all([browser.close(), server.stop()]);
