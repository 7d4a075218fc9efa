// node workload.mjs MODULE INPUT: runs a workload of bench/programs in a new instance for each line on stdin, and
// replies with a line of JSON: the CPU time of `run`, and its checksum. The first reply is that of the warm-up.

import fs from 'node:fs';
import { createInterface } from 'node:readline';
import { WASI } from 'node:wasi';

import './instantiate.mjs';

const [modulePath, inputPath] = process.argv.slice(2);
const module = new WebAssembly.Module(fs.readFileSync(modulePath));
const input = fs.readFileSync(inputPath);

/** With Liftoff, a function that tiers up during one run uses its optimised code only from its next call. */
const WARM_UP_RUN_COUNT = process.execArgv.includes('--no-liftoff') ? 1 : 2;

function runOnce() {
  globalThis.gc?.();
  const wasi = new WASI({ version: 'preview1' });
  const instance = new WebAssembly.Instance(module, { wasi_snapshot_preview1: wasi.wasiImport });
  wasi.initialize(instance);
  const { reserve, run, memory } = /** @type {any} */ (instance.exports);
  const address = reserve(input.length);
  new Uint8Array(memory.buffer).set(input, address);
  const start = process.cpuUsage();
  const checksum = run(address, input.length);
  const { user, system } = process.cpuUsage(start);
  return { seconds: (user + system) / 1e6, output: String(checksum) };
}

let warmUp = Array.from({ length: WARM_UP_RUN_COUNT }, runOnce).pop();
const requests = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
while (!(await requests.next()).done) {
  process.stdout.write(`${JSON.stringify(warmUp ?? runOnce())}\n`);
  warmUp = undefined;
}
