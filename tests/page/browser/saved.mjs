// The page over stores and files that are made of known numbers.

import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";

import { Visit, fileUrl, profiler, startBrowser, startServer, test } from "./driver.mjs";
import { NOON, addWindow, pprof, sample } from "./windows.mjs";

const HOSTILE = "</script><img src=x onerror=alert(1)>&\"'";

/** A count of 100 is a second. */
const webWindow = (/** @type {boolean} */ isLate, /** @type {string[]} */ notes = []) =>
  pprof(
    [
      sample("web", "api", "main;serve;parse", isLate ? 100 : 400),
      ...(isLate ? [sample("web", "api", "main;serve;compress", 700)] : []),
      sample("web", "api", "main;serve;read@[kernel.kallsyms]", 50),
      sample("web", "node", "main;render@[jit]", 30),
      sample("web", "python", "main;py::plan:a.py@[jit]", 20),
    ],
    notes,
  );

/** Two minutes. The web host changes after one, and has trouble in its last window. */
function addHosts() {
  const trouble = ["lost: 3", "late_ticks: 2", "stalled_ns: 2000000000", 'cgroup: {"path":"/api","throttled_ns":500000000}'];
  for (let at = 0; at < 12; at++) {
    addWindow("hosts/web", NOON + at * 10_000, webWindow(at >= 6, at === 11 ? trouble : []));
    addWindow("hosts/db", NOON + at * 10_000, pprof([sample("db", "postgres", "main;query", 200)]));
  }
}

addHosts();
writeFileSync("old.pb.gz", webWindow(false));
writeFileSync("new.pb.gz", webWindow(true));
const [browser, hosts] = await Promise.all([startBrowser(), startServer("serve", "hosts/web", "hosts/db", "--listen", "0")]);

await test("hosts are summed, trouble is marked, and a link holds the whole view", async () => {
  const visit = await Visit.open(browser, hosts.url);
  assert.match(await visit.text("#summary"), /^3 samples lost 2 late ticks, stalled 2\.00 s throttled 500 ms 108 s of CPU 0\.90 cores 10,800 samples/);
  assert.equal(await visit.text("#live"), "No new windows");
  assert.equal(await visit.text("#kinds"), "process native kernel JIT interpreted");
  assert.match(await visit.point("#brush", 0.99), /12:01:50 – 12:02:00 api 0\.85 cores .* All 1\.10 cores .*throttled 500 ms: \/api .* 3 samples lost$/);
  assert.equal(await visit.point("#flame-rows", 0.1, 4), "compress native · app · src/app.c:18 Total 42.0 s 38.9% Self 42.0 s 38.9%");

  await visit.press("f");
  await visit.page.locator("#picker-key").selectOption("host");
  await visit.click('[title="Leave out db"]');
  await visit.drag(0.5, 1);
  await visit.clickBox(0.1, 3);
  assert.match(await visit.point("#flame-rows", 0.99, 4), /^read kernel .* Total 3\.00 s 5\.6%/);
  await visit.page.locator("#search").fill("pars|comp");
  const view = (/** @type {Visit} */ it) => Promise.all(["#matched", "#details", "#history", "#filters"].map((id) => it.text(id)));
  assert.deepEqual((await view(visit)).slice(0, 3), [
    "88.9% · 48.0 s in 2 functions",
    "serve × native · app · src/app.c Total 51.0 s 94.4% Self 0 0.0% Source CALLED BY main 51.0 s 100.0% CALLS compress 42.0 s 82.4% parse 6.00 s 11.8% read 3.00 s 5.9%",
    "serve total 78.0 s self 0",
  ]);
  const linked = await Visit.open(browser, visit.page.url(), { colorScheme: "dark" });
  assert.deepEqual(await view(linked), await view(visit));
  assert.match(await linked.point("#flame-rows", 0.99, 4), /^read /);
  assert.equal(await linked.page.locator("html").getAttribute("data-theme"), "dark");
  await linked.close();

  assert.match(readFileSync(await visit.download("folded"), "utf8"), /^(api;main;serve;\S+ \d+\n){3}$/);
  await visit.click("#reset-zoom");
  const folded = readFileSync(await visit.download("folded"), "utf8");
  assert.match(folded, /^api;main;serve;compress 4200\napi;main;serve;parse 600\napi;main;serve;read_\[k\] 300\nnode;.* 180\npython;.* 120\n$/);
  assert.equal(profiler("convert", await visit.download("pprof"), "-o", "-"), folded);
  assert.match(readFileSync(await visit.download("svg"), "utf8"), /<svg[^]*compress/);
  await visit.close();
});

await test("the keys choose a range, invert, compare and step back", async () => {
  const visit = await Visit.open(browser, `${hosts.url}#where=host%3Dweb`);
  await visit.press("r", "ArrowRight");
  assert.match(await visit.text("#summary"), /^5\.00 s of CPU/);
  await visit.press("i", "g", "ArrowDown");
  assert.match(await visit.text("#tip"), /^parse .* Self 4\.00 s 80\.0%$/);
  await visit.press("Escape", "c");
  assert.equal(await visit.text("#change"), "+80.0%");
  assert.equal(await visit.text("#suspect"), "Stands out compress +42.0 s");
  assert.equal((await visit.functions())[0], "compress 42.0 s 42.0 s +42.0 s +42.0 s");
  assert.match(await visit.point("#flame-rows", 0.7, 1), /^parse .* 24\.0 s 6\.00 s −18\.0 s −75\.0%$/);
  await visit.page.goBack();
  await visit.page.locator("#comparison").waitFor({ state: "hidden" });

  // The change is a quarter of the way into this view.
  await visit.page.goto(`${hosts.url}#view=${NOON + 40_000}-${NOON + 120_000}`);
  await visit.press("s");
  assert.match(await visit.text("#legend"), /^compress 52\.5% query 20\.0% parse 17\.5% /);
  await visit.press("c");
  assert.equal(await visit.text("#after-summary"), "12:01:00 – 12:02:00 66.0 s · 1.10 cores");
  await visit.close();
});

await test("an empty store, a damaged window, an empty filter and a stopped server each say so", async () => {
  mkdirSync("fresh");
  copyFileSync("hosts/web/profiler-store", "fresh/profiler-store");
  const server = await startServer("serve", "fresh", "--listen", "0");
  const visit = await Visit.open(browser, server.url);
  assert.match(await visit.text("#empty"), /^Waiting for the first window/);
  addWindow("fresh", NOON, Buffer.from("not a profile"));
  addWindow("fresh", NOON + 10_000, webWindow(false));
  await visit.page.getByText("5.00 s of CPU").waitFor();
  assert.match(await visit.text("#messages"), /^1 damaged window\. skipped fresh\/\S*T120000/);
  await visit.page.goto(`${server.url}#where=comm%3Dnone`);
  await visit.page.getByText("No samples match these filters").waitFor();
  assert.deepEqual(visit.faults, []);
  assert.match((await server.stop()).said, /skipped fresh/);
  await visit.page.getByText("The profiler does not answer").waitFor();
  await visit.page.close();
});

await test("two files are compared, from a server and from one .html file", async () => {
  profiler("diff", "old.pb.gz", "new.pb.gz", "-o", "diff.html");
  const server = await startServer("serve", "old.pb.gz", "new.pb.gz", "--listen", "0");
  for (const url of [server.url, fileUrl("diff.html")]) {
    const visit = await Visit.open(browser, url);
    if (url === server.url) await visit.click("#compare");
    const rows = await visit.functions();
    assert.deepEqual([rows[0], rows.at(-1)], ["compress 7.00 s 7.00 s +7.00 s +7.00 s", "parse 1.00 s 1.00 s −3.00 s −3.00 s"]);
    await visit.close();
  }
  await server.stop();
});

await test("an .html file filters and downloads without a server", async () => {
  profiler("convert", "new.pb.gz", "-o", "new.html");
  const visit = await Visit.open(browser, fileUrl("new.html"));
  assert.equal((await visit.functions())[0], "compress 7.00 s77.8% 7.00 s77.8%");
  await visit.click('#legend [title*="comm=api"]');
  const expected = profiler("convert", "new.pb.gz", "--where", "comm=api", "-o", "-");
  assert.equal(readFileSync(await visit.download("folded"), "utf8"), expected);
  assert.equal(profiler("convert", await visit.download("pprof"), "-o", "-"), expected);
  await visit.close();
});

await test("long names lose their least telling parts first", async () => {
  const names = {
    "<alloc::vec::Vec<T,A> as core::ops::index::Index<I>>::index": "Vec::index",
    "std::rt::lang_start::<()>::{closure#0}": "lang_start::{closure#0}",
    "std::vector<int, std::allocator<int> >::at(unsigned long) const": "vector::at",
    "net/http.(*conn).serve.func1": "serve.func1",
    "JS:*render /srv/app/views.js:12:3": "JS:*render",
    "libsomething.so.6+0x1234": "libsomething.so.6+0x1234",
    "tcp_sendmsg.constprop.0": "tcp_sendmsg.constprop.0",
  };
  const source = readFileSync(new URL("../../../profiler-user/profiles/src/formats/html/page/names.js", import.meta.url), "utf8");
  const { shortName } = await import(`data:text/javascript,${encodeURIComponent(source)}`);
  assert.deepEqual(Object.keys(names).map((name) => shortName(name, 12)), Object.values(names));
});

await test("hostile names stay text on the page, in the file and in CSV", async () => {
  const samples = [{ stack: ["main", `${HOSTILE}@<b>`], labels: { comm: HOSTILE, [HOSTILE]: HOSTILE, container_name: HOSTILE }, count: 100 }];
  addWindow("hostile", NOON, pprof(samples, [`host: =1+${HOSTILE}`, HOSTILE]));
  profiler("merge", "hostile", "-o", "hostile.html");
  const server = await startServer("serve", "hostile", "--listen", "0");
  assert.match((await fetch(server.url)).headers.get("content-security-policy") ?? "", /^default-src 'none'; script-src 'sha256-/);
  for (const url of [server.url, fileUrl("hostile.html")]) {
    const visit = await Visit.open(browser, url);
    await visit.clickBox(0.5, 3);
    await visit.click("#legend button");
    assert.ok((await visit.point("#flame-rows", 0.5, 3)).startsWith(`${HOSTILE} native · <b> `));
    for (const id of ["#legend", "#filters", "#details"]) assert.ok((await visit.text(id)).includes(HOSTILE), id);
    assert.equal(await visit.page.locator("#functions .chosen button").getAttribute("title"), `${HOSTILE} in <b>`);
    assert.doesNotMatch(readFileSync(await visit.download("svg"), "utf8"), /<img/);
    assert.equal(await visit.page.locator("img").count(), 0);
    await visit.close();
  }
  assert.match(profiler("history", "hostile", "--function", "main", "--format", "csv"), /,"'=1\+<\/script>/);
  await server.stop();
});

await Promise.all([browser.close(), hosts.stop()]);
