// A store of memory that is made of known numbers, in the toolbox and on the page.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { Visit, profiler, startBrowser, startServer, test } from "./driver.mjs";
import { NOON, addWindow, pprof, sample } from "./windows.mjs";

const MIB = 1 << 20;

/** @type {(host: string, comm: string, stack: string, allocated: number, inUse: number) => import("./windows.mjs").Sample} */
const memory = (host, comm, stack, allocated, inUse) => ({ ...sample(host, comm, stack, 0), bytes: [allocated * MIB, inUse * MIB] });

// On one host, `leak` gains 10 MiB in each of six windows, and a job ends after three. The other host has only two windows.
for (let at = 0; at < 6; at++) {
  const samples = [
    sample("web", "api", "main;serve", 100),
    memory("web", "api", "main;leak;[first touch]", 10, 10 * (at + 1)),
    memory("web", "api", "main;cache;[first touch]", 30, 100),
    ...(at < 3 ? [memory("web", "job", "main;load;[first touch]", 0, 8)] : []),
  ];
  addWindow("web", NOON + at * 10_000, pprof(samples, ["host: web"]));
  if (at < 2) addWindow("db", NOON + at * 10_000, pprof([memory("db", "postgres", "main;sort;[first touch]", 0, 5)], ["host: db"]));
}

/** @param {string} words */
const json = (words) => JSON.parse(profiler(...words.split(" "), "--format", "json"));

await test("top, merge and history take each host's latest level, and sum what was allocated", async () => {
  for (const flag of ["", " --sample-type inuse_space"]) {
    assert.equal(json(`top web db${flag}`).total, 165 * MIB);
    assert.equal(json(`top web --where comm=job${flag}`).total, 0);
    assert.equal(json(`top web --until 2024-02-29T12:00:20Z${flag}`).total, 128 * MIB);
  }
  assert.equal(json("top web db --sample-type alloc_space").total, 240 * MIB);
  profiler("merge", "web", "db", "-o", "sum.pb.gz");
  assert.equal(json("top sum.pb.gz").total, 165 * MIB);
  const levels = json("history web --function leak").map((/** @type {{total: number}} */ row) => row.total / MIB);
  assert.deepEqual(levels, [10, 20, 30, 40, 50, 60]);
});

await test("a leak is a rising line, and a comparison of two times names it", async () => {
  const [browser, server] = await Promise.all([startBrowser(), startServer("serve", "web", "--listen", "0")]);
  const visit = await Visit.open(browser, `${server.url}#where=comm%3Dapi`);
  assert.match(await visit.text("#summary"), /^160 MiB /);
  assert.match(await visit.point("#brush", 0.05), /api 110 MiB/);
  assert.match(await visit.point("#brush", 0.95), /api 160 MiB/);
  assert.match(readFileSync(await visit.download("folded"), "utf8"), new RegExp(`leak;\\[first touch\\] ${60 * MIB}\n`));
  await visit.drag(0.5, 1);
  await visit.drag(0, 0.15, true);
  assert.equal(await visit.text("#suspect"), "Stands out leak +50.0 MiB");
  await visit.close();
  await Promise.all([server.stop(), browser.close()]);
});
