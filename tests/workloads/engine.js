// engine.js SECONDS [gate] PART...: each part runs for that much CPU time.
const fs = require("fs");
const threads = require("worker_threads");

const [seconds, ...parts] = threads.workerData ?? process.argv.slice(2);

function cpuTime() {
  const used = process.cpuUsage();
  return (used.user + used.system) / 1e6;
}

function repeat(work, times = 1) {
  for (const end = cpuTime() + seconds * times; cpuTime() < end; ) work();
}

function burn(x) {
  // This never runs, and makes the function too long to inline.
  if (x === 0.5) [x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x] = x;
  for (let i = 0; i < 20000; i++) x = (x * 3 + i) | 0;
  return x;
}

function tax(x) {
  const rate = x & 7;
  return burn(rate) | 1; // The tests look for the line of this inner call.
}

class Cart {
  total() {
    let sum = 0;
    for (let i = 0; i < 50; i++) {
      sum ^= tax(i); // The tests look for the line of this outer call.
    }
    return sum;
  }
}

function calledBack() {
  return burn(1);
}

function descend(depth) {
  return depth === 0 ? burn(1) : descend(depth - 1) + 1;
}

function 计算() {
  return burn(1) + 1;
}

// Some stay, so that they get their names however late the profiler is.
const kept = [];
let madeCount = 0;

function runNew(name, value) {
  const source = `return function ${name}(x) { for (let i = 0; i < 3e4; i++) x = x < 1e6 ? x + i : x / 3; return x; }`;
  const made = new Function(source)();
  if (madeCount++ % 3 === 0) kept.push(made);
  // The second kind of argument deoptimises it.
  for (let i = 0; i < 30; i++) made(i < 20 ? value : value + 0.5);
}

function asRed() {
  runNew("redCode", 1);
}

function asTan() {
  runNew("tanCode", 1);
}

// (module (import "js" "f" (func $f)) (func (export "run") (call $f) (call $f)))
const WASM = "0061736d01000000010401600000020801026a7301660000030201000707010372756e00010a08010600100010000b";

const PARTS = {
  gate() {
    fs.writeSync(1, "\n");
    fs.readSync(0, Buffer.alloc(1));
  },
  nap() {
    const cell = new Int32Array(new SharedArrayBuffer(4));
    for (let round = 0; round < 200; round++) Atomics.wait(cell, 0, 0, 3);
  },
  methods() {
    const cart = new Cart();
    repeat(() => cart.total(), 2);
  },
  builtins() {
    const items = new Array(50).fill(1);
    repeat(() => items.sort(calledBack));
  },
  reviver() {
    repeat(() => JSON.parse("[1, 2, 3, 4]", calledBack));
  },
  patterns() {
    const text = "ab".repeat(500);
    repeat(() => /(a|b)*c/.test(text));
  },
  addOn() {
    const addOn = require(`${process.cwd()}/add_on.node`);
    repeat(() => addOn.call(calledBack));
  },
  assembly() {
    const compiled = new WebAssembly.Module(Buffer.from(WASM, "hex"));
    const { run } = new WebAssembly.Instance(compiled, { js: { f: calledBack } }).exports;
    repeat(() => run());
  },
  names() {
    repeat(计算);
  },
  mapped() {
    const { a } = require(`${process.cwd()}/dist/small.js`);
    repeat(() => a(burn));
  },
  deep() {
    repeat(() => descend(1100));
  },
  churn() {
    repeat(() => {
      asRed();
      global.gc();
      asTan();
      global.gc();
    }, 8);
  },
  worker() {
    const worker = new threads.Worker(__filename, { workerData: [seconds, "inWorker"] });
    worker.once("message", () => worker.unref());
  },
  inWorker() {
    repeat(calledBack);
    // Its heap stays until the process ends.
    threads.parentPort.on("message", () => {}).postMessage("done");
  },
};

// Names are read from the process, so it stays until a test has seen this function, which follows all others.
function afterAllParts() {
  repeat(calledBack);
  fs.readSync(0, Buffer.alloc(1));
}

for (const part of parts) PARTS[part]();
if (parts.includes("gate")) process.once("beforeExit", afterAllParts);
