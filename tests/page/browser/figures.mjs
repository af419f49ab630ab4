// Views in which a figure could be wrong, or be taken for something that it is not.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";

import { Visit, fileUrl, profiler, startBrowser, startServer, test } from "./driver.mjs";
import { NOON, addWindow, pprof, sample, seeded } from "./windows.mjs";

const browser = await startBrowser();

/**
 * @param {string[]} words What to serve.
 * @param {(visit: Visit, url: string) => Promise<void>} body
 */
async function onPage(words, body, view = "") {
  const server = await startServer("serve", ...words, "--listen", "0");
  const visit = await Visit.open(browser, server.url + view);
  await body(visit, server.url);
  await visit.close();
  await server.stop();
}

/** @type {(store: string, count: number, samples: (at: number) => import("./windows.mjs").Sample[], first?: number) => void} */
function addWindows(store, count, samples, first = NOON) {
  for (let at = 0; at < count; at++) addWindow(store, first + at * 10_000, pprof(samples(at)));
}

/** @type {(visit: Visit, format: "folded" | "svg") => Promise<string>} */
const downloaded = async (visit, format) => readFileSync(await visit.download(format), "utf8");

await test("past 110,000 nodes, a search, callers, the bottom-up view and a comparison are exact", async () => {
  // Each of 12,000 stacks has ten nodes of its own. A third of them have one sample, a third two, and a third three.
  const wide = (/** @type {number} */ shift) =>
    Array.from({ length: 12_000 }, (_, at) => {
      const [middle, leaf] = [at % 2 ? "grow" : "copy", at % 4 < 2 ? "alloc_small" : "alloc_large"];
      return sample("web", "api", `main;h${at % 120};s${Math.floor(at / 120)};a;b;c;d;e;f;g;${middle};${leaf}`, 1 + ((at + shift) % 3));
    });
  writeFileSync("wide.pb.gz", pprof(wide(0)));
  writeFileSync("shifted.pb.gz", pprof(wide(1)));
  await onPage(
    ["wide.pb.gz", "shifted.pb.gz"],
    async (visit, url) => {
      assert.ok((await (await fetch(`${url}api/graph?where=source=wide.pb.gz`)).json()).is_thinned);
      assert.equal(await visit.search("alloc_small|grow"), "75.0% · 3.00 min in 2 functions");
      await visit.click('#functions [title="alloc_small in app"]');
      assert.match(await visit.text("#details .callers"), /^(grow|copy) 60\.0 s 50\.0% (grow|copy) 60\.0 s 50\.0%$/);
      await visit.click("#bottom-up");
      assert.match(await visit.point("#flame-rows", 0.1, 3), /^g .* On this path 60\.0 s 25\.0%$/);
      await visit.click("#compare");
      assert.match(await visit.point("#flame-rows", 0.1, 3), /^g .* 60\.0 s 60\.0 s 0 \+0\.0%$/);
    },
    "#where=source%3Dwide.pb.gz",
  );
});

/** `compress` starts in the third of six windows. */
const changing = (/** @type {number} */ at) => [
  sample("web", "api", "main;serve;parse", 300),
  sample("web", "api", "main;idle;parse", 100),
  ...(at >= 2 ? [sample("web", "api", "main;serve;compress", 200)] : []),
];

await test("a download holds the comparison, the zoom and the direction, and scaled figures say so", async () => {
  addWindows("changing", 6, changing);
  await onPage(["changing"], async (visit) => {
    await visit.click("#compare");
    assert.equal(await visit.text("#before-summary"), "12:00:00 – 12:00:20 8.00 s · 0.40 cores");
    for (const id of ["#comparison", "#kinds", "#table-note"]) assert.match(await visit.text(id), /Before scaled ×2\b/);
    assert.match(await visit.point("#flame-rows", 0.1, 3), /^serve .* Before scaled ×2 After Change Total 12\.0 s 20\.0 s /);
    await visit.clickBox(0.1, 3);
    const expected = "api;main;serve;compress 0 800\napi;main;serve;parse 1200 1200\n";
    assert.equal(await downloaded(visit, "folded"), expected);
    assert.equal(profiler("convert", await visit.download("pprof"), "-o", "-"), expected);
    assert.match(await downloaded(visit, "svg"), /Differential[^]*scaled: the base is 2\.0000 times[^]*serve \(12\.0+ s → 20\.0+ s/);
    await visit.choose("#scale", "total");
    assert.doesNotMatch(await visit.text("body"), /scaled/);

    await visit.click("#compare");
    await visit.click("#bottom-up");
    await visit.clickBox(0.1, 1);
    assert.equal(await downloaded(visit, "folded"), "api;main;idle;parse 400\napi;main;serve;parse 1200\n");
    assert.match(await downloaded(visit, "svg"), /data-span="1 [^>]*><title>parse /);
  });

  writeFileSync("old.pb.gz", pprof(changing(0)));
  writeFileSync("new.pb.gz", pprof(changing(2)));
  profiler("diff", "old.pb.gz", "new.pb.gz", "-o", "diff.html");
  const visit = await Visit.open(browser, fileUrl("diff.html"));
  await visit.choose("#scale", "share");
  await visit.clickBox(0.1, 3);
  const expected = "api;main;serve;compress 0 200\napi;main;serve;parse 450 300\n";
  assert.equal(await downloaded(visit, "folded"), expected);
  assert.equal(profiler("convert", await visit.download("pprof"), "-o", "-"), expected);
  const svg = await downloaded(visit, "svg");
  assert.match(svg, /scaled: the base is 1\.5000 times[^]*serve \(4\.50 s → 5\.00 s/);
  assert.doesNotMatch(svg, /idle/);
  await visit.close();

  profiler("diff", "old.pb.gz", "new.pb.gz", "--normalize", "-o", "shares.html");
  const shares = await Visit.open(browser, fileUrl("shares.html"));
  assert.match(await shares.text("#summary"), /^scaled: the new side .*total/);
  await shares.close();
});

await test("two hosts that cover different times each keep their own rate and edges", async () => {
  // As with `--label host=NAME` in version 0.1.0, the notes name the same machine.
  const addHost = (/** @type {string} */ host, /** @type {number} */ first, /** @type {number} */ count) => {
    for (let at = 0; at < count; at++) addWindow(host, first + at * 10_000, pprof([sample(host, "app", "main", 210)], ["host: vm"]));
  };
  addHost("early", NOON, 4);
  addHost("late", NOON + 43_000, 6);
  await onPage(["early", "late"], async (visit) => {
    await visit.drag(0.61, 0.81);
    assert.match(await visit.text("#summary"), /^4\.20 s of CPU 0\.21 cores .* 12:01:03 – 12:01:23$/);
    await visit.click("#clear-range");
    await visit.choose("#by", "host");
    await visit.click('#legend [title*="host=early"]');
    assert.match(await visit.text("#summary"), /^8\.40 s of CPU 0\.21 cores .* 12:00:00 – 12:00:40$/);
    assert.match(await visit.point("#brush", 0.8), /Nothing was recorded$/);
  });
  const rows = JSON.parse(profiler("history", "early", "late", "--function", "main", "--format", "json"));
  assert.deepEqual([rows[0].host, rows.at(-1).host], ["early", "late"]);
});

await test("Compare finds a step near either end, beside a noisy neighbour or within one process", async () => {
  const random = seeded(7);
  const noise = () => sample("web", "batch", "main;crunch", 200 + Math.floor(800 * random()));
  addWindows("late-step", 40, (at) => [noise(), sample("web", "api", at < 37 ? "main;parse" : "main;retry", at < 37 ? 18 : 282)]);
  await onPage(["late-step"], async (visit) => {
    await visit.click("#compare");
    assert.match(await visit.text("#after-summary"), /^12:06:10 – 12:06:40 /);
    assert.equal(await visit.text("#suspect"), "Stands out retry +8.46 s");
  });
  addWindows("early-shift", 20, (at) => [sample("web", "api", at < 2 ? "main;parse" : "main;retry", 50)]);
  await onPage(["early-shift"], async (visit) => {
    await visit.click("#compare");
    assert.equal(await visit.text("#suspect"), "Stands out retry +9.00 s");
  });
});

await test("whatever leaves samples out has a chip", async () => {
  const view = `#after=late&view=${NOON}-${NOON + 20_000}&selection=${NOON + 30_000}-${NOON + 53_000}`;
  await onPage(
    ["early", "late", "--where", "comm=a*", "--blocklist", "secret*", "--scale", "2"],
    async (visit) => {
      assert.equal(await visit.text("#filters"), "--where comm=a* --scale 2 --blocklist time 12:00:30 – 12:00:53 ×");
      // The source that is left over from a comparison does not count.
      assert.match(await visit.text("#summary"), /^8\.40 s of CPU/);
      await visit.click('[title="Remove the range"]');
      assert.match(await visit.text("#summary"), /12:00:00 – 12:00:20$/);
    },
    view,
  );
});

await test("Live goes out when the server hangs, and when no new windows come", async () => {
  // A window from the future stays new by the server's clock, so only the page's own can put the light out.
  addWindows("growing", 1, changing, Date.now() + 600_000);
  const server = await startServer("serve", "growing", "--listen", "0");
  for (const [hangs, expected] of [[true, "Behind"], [false, "No new windows"]]) {
    const visit = await Visit.open(browser, server.url);
    assert.equal(await visit.text("#live"), "Live");
    if (hangs) await new Promise((held) => visit.page.route("**/api/overview", () => held(null)));
    await visit.page.clock.setFixedTime(Date.now() + 1_200_000);
    await visit.page.locator("#live.silent", { hasText: String(expected) }).waitFor();
    await visit.close();
  }
  await server.stop();
});

await test("the switch chooses a sample type, also where only some windows have it", async () => {
  const waiting = [sample("web", "api", "main;serve;parse", 100), sample("web", "api", "main;serve;fetch;[sleeping]@", 900)];
  addWindows("walled", 4, (at) => (at ? waiting : waiting.slice(0, 1)));
  await onPage(["walled"], async (visit) => {
    assert.equal(await visit.text("#type"), "samples cpu off_cpu wall");
    assert.match(await visit.text("#summary"), /^30\.0 s wall 1\.00 threads /);
    assert.equal(await visit.text("#messages"), "Left out: 1 window without the sample type wall.");
    await visit.choose("#type", "cpu");
    assert.match(await visit.text("#summary"), /^4\.00 s of CPU 0\.10 cores Feb 29/);
    assert.equal(await downloaded(visit, "folded"), "api;main;serve;parse 400\n");
    await visit.choose("#type", "samples");
    assert.match(profiler("top", await visit.download("pprof")), /^3,100 samples/);
    await visit.drag(0, 0.25);
    await visit.choose("#type", "off_cpu");
    assert.match(await visit.text("#empty"), /^Nothing here has the sample type off_cpu/);
  });
  const history = (/** @type {string[]} */ ...flags) => JSON.parse(profiler("history", "walled", "--function", "serve", "--format", "json", ...flags));
  const seconds = (/** @type {{total_ns: number}[]} */ rows) => rows.map((row) => row.total_ns / 1e9);
  assert.deepEqual([history(), history("--sample-type", "cpu")].map(seconds), [[10, 10, 10], [1, 1, 1, 1]]);
  assert.throws(() => history("--sample-type", "heap"), /no profile has that sample type, only samples/);

  writeFileSync("waits.pb.gz", pprof(waiting));
  profiler("convert", "waits.pb.gz", "-o", "waits.html");
  const visit = await Visit.open(browser, fileUrl("waits.html"));
  assert.match(await visit.text("#summary"), /^10\.0 s wall/);
  await visit.choose("#type", "off_cpu");
  assert.match(await visit.text("#summary"), /^9\.00 s off_cpu/);
  assert.equal(await downloaded(visit, "folded"), "api;main;serve;fetch;[sleeping] 900\n");
  await visit.close();
});

await test("a wait counts for the function that waited, and idle threads are set aside until they are asked for", async () => {
  const sleep = "schedule@[kernel.kallsyms];[sleeping]@";
  const waiting = [
    sample("web", "api", "main;parse", 100),
    sample("web", "api", `main;fetch;recv@libc.so.6;${sleep}`, 900),
    sample("web", "pool", `main;next_job;epoll_wait@libc.so.6;${sleep}`, 1000),
  ];
  const window = addWindow("idling", NOON, pprof(waiting));
  profiler("convert", window, "-o", "idling.html");
  const server = await startServer("serve", "idling", "--listen", "0");
  for (const url of [server.url, fileUrl("idling.html")]) {
    const visit = await Visit.open(browser, url);
    assert.equal(await visit.text("#idle"), "Set aside: 10.0 s of idle threads · Show");
    assert.deepEqual((await visit.functions()).slice(0, 2), ["fetch 9.00 s90.0% 9.00 s90.0%", "parse 1.00 s10.0% 1.00 s10.0%"]);
    assert.match(await visit.point("#flame-rows", 0.1, 6), /^\[sleeping\] .* Total 9\.00 s/);
    assert.equal(await downloaded(visit, "folded"), "api;main;fetch;recv;schedule_[k];[sleeping] 900\napi;main;parse 100\n");
    await visit.click("#idle");
    assert.match((await visit.functions())[0], /^next_job 10\.0 s50\.0% /);
    await visit.click("#bottom-up");
    await visit.clickBox(0.7, 1);
    assert.equal(await downloaded(visit, "folded"), "api;main;fetch 900\n");
    await visit.close();
  }
  await server.stop();
});

await test("a time that rounds up to the next unit takes it", async () => {
  const times = { whole: 999_807_183, short: 999_400_000, tiny: 999_800 };
  writeFileSync("edge.pb.gz", pprof(Object.entries(times).map(([name, ns]) => ({ ...sample("web", "api", name, 1), ns }))));
  await onPage(["edge.pb.gz"], async (visit) => {
    const shown = (await visit.functions()).map((row) => /^\w+ [\d.,]+ m?s/.exec(row)?.[0]);
    assert.deepEqual(shown, ["whole 1.00 s", "short 999 ms", "tiny 1.00 ms"]);
  });
});

await browser.close();
