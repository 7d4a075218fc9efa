// runtimes.mjs SCENARIO [ARG]...: an application for Node, Bun and Deno, which preload the loader. Prints its result.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import { pathToFileURL } from 'node:url';
import vm from 'node:vm';
import { Worker, isMainThread, parentPort } from 'node:worker_threads';

import { scenarios as faultScenarios } from './faults.mjs';
import { runTasks } from './tasks.mjs';

const bytes = fs.readFileSync('woven.wasm');
const module = new WebAssembly.Module(bytes);
const createTick = () => new WebAssembly.Instance(module).exports.tick;
const printLine = (line) => fs.writeSync(1, `${line}\n`);

/** Each calls `tick` once. The test sends a signal after the line `ready`. */
const endings = {
  empty: (tick) => tick(1),
  exit: (tick) => (tick(1), process.exit(3)),
  listener: (tick) => process.on('exit', () => tick(1)),
  trap: (tick) => tick(0),
  throw(tick) {
    tick(1);
    throw new Error('on purpose');
  },
  reject(tick) {
    tick(1);
    Promise.reject(new Error('on purpose'));
  },
  idle(tick) {
    setTimeout(() => (tick(1), printLine('ready')), 10);
    setTimeout(() => {}, 60_000);
  },
  busy(tick) {
    tick(1);
    printLine('ready');
    for (const deadline = Date.now() + 60_000; Date.now() < deadline; );
  },
  handler(tick) {
    process.once('SIGTERM', () => setTimeout(() => process.exit(5), 50));
    endings.idle(tick);
  },
  removedHandler(tick) {
    process.on('SIGTERM', printLine).off('SIGTERM', printLine);
    endings.idle(tick);
  },
};

const scenarios = {
  ends: (ending) => void endings[ending](createTick()),
  faults: (name) => faultScenarios[name](fs.readFileSync),
  tasks: (seed, mode) => runTasks(fs.readFileSync, Number(seed), mode === 'suspending'),

  /** Calls `tick` 4 times. */
  async realms() {
    const foreignModule = vm.runInNewContext('new WebAssembly.Module(bytes)', { bytes });
    (await WebAssembly.instantiate(foreignModule)).exports.tick(1);
    new WebAssembly.Instance(foreignModule).exports.tick(1);
    const context = vm.createContext({ module, bytes });
    vm.runInContext('new WebAssembly.Instance(module).exports.tick(1)', context);
    assert.ok(vm.runInContext('(globalThis.started = WebAssembly.instantiate(bytes)) instanceof Promise', context));
    (await context.started).instance.exports.tick(1);
  },

  /** Calls `tick` once in each of 2 threads. */
  async worker() {
    createTick()(1);
    const worker = new Worker(new URL(import.meta.url), { env: { MODE: 'worker' } });
    const [[environment]] = await Promise.all([once(worker, 'message'), once(worker, 'exit')]);
    assert.deepEqual(environment, { MODE: 'worker' });
  },

  async import() {
    return (await import(pathToFileURL('woven.wasm').href)).tick(1);
  },

  /** Calls `tick` twice for each instance, and once more for every hundredth, which has been evicted by then. */
  async many(instanceCount) {
    const retainedTicks = [];
    for (let index = 0; index < instanceCount; index++) {
      const tick = createTick();
      tick(1);
      tick(1 + (index % 3));
      if (index % 100 === 0) retainedTicks.push(tick);
    }
    retainedTicks.forEach((tick) => tick(1));
  },

  async listeners(listenerCount) {
    const called = new Set();
    const entries = Array.from({ length: listenerCount }, (_, index) => [`on_${index}`, () => called.add(index)]);
    (await import(pathToFileURL('weave.mjs').href)).listen({ events: Object.fromEntries(entries) });
    createTick()(1);
    return called.size;
  },
};

if (isMainThread) {
  const result = await scenarios[process.argv[2]](...process.argv.slice(3));
  if (result !== undefined) printLine(result);
} else {
  createTick()(1);
  parentPort.postMessage({ ...process.env });
}
