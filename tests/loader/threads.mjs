// node threads.mjs BEHAVIOUR END: three workers tick 1,000 times each, then run BEHAVIOUR. Prints the ticks in memory.

import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { Worker, isMainThread, parentPort, workerData } from 'node:worker_threads';

const { module, memory, behaviour, end } = workerData ?? {
  module: new WebAssembly.Module(fs.readFileSync('woven.wasm')),
  memory: new WebAssembly.Memory({ initial: 1, maximum: 1, shared: true }),
  behaviour: process.argv[2],
  end: process.argv[3],
};
const { work, done, wait, spin } = new WebAssembly.Instance(module, { env: { memory } }).exports;
const words = new Int32Array(memory.buffer);

function spawn(behaviour, options) {
  const workerData = { module, memory, behaviour, end };
  const script = options?.eval ? `'use strict'\nimport(${JSON.stringify(import.meta.url)})` : new URL(import.meta.url);
  return new Worker(script, { workerData, ...options }).on('error', () => {});
}

const behaviours = {
  returns: done,
  throws() {
    done();
    throw new Error('on purpose');
  },
  idles() {
    parentPort.on('message', () => {});
    done();
  },
  waits: wait,
  spins: spin,
  async nests() {
    await once(spawn('waits'), 'online');
    wait();
  },
  async stopsItsChild() {
    const child = spawn('waits');
    while (Atomics.load(words, 1) < 3) await setTimeout(5);
    await child.terminate();
    done();
  },
};

if (isMainThread) {
  work(7);
  // The last two do not inherit `--import`.
  const workers = [spawn(behaviour), spawn(behaviour, { env: {}, eval: true }), spawn(behaviour, { execArgv: [] })];
  while (Atomics.load(words, 1) < (['nests', 'stopsItsChild'].includes(behaviour) ? 6 : 3)) await setTimeout(5);
  if (end === 'terminate') await Promise.all(workers.map((worker) => worker.terminate()));
  fs.writeSync(1, `${Atomics.load(words, 0)}\n`);
  if (end === 'exit') process.exit();
} else {
  work(1000);
  await behaviours[behaviour]();
}
