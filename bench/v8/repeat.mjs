// A corpus driver that times another, $BENCH_DRIVER. It warms up, then answers each line on stdin
// with a line of JSON: the minimum CPU time of a few runs, and the driver's output.

import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';
import { format } from 'node:util';

import { events } from './instantiate.mjs';

/** @typedef {{ require: NodeJS.Require }} Context What the corpus hands to a driver. */
/** @typedef {{ seconds: number, output: string }} Run */

const WARM_UP_SECONDS = 0.5;
const SAMPLE_SECONDS = 0.2;

/** Packages that cannot be initialised twice, and so are loaded again for each run. */
const SINGLE_USE = /[\\/](esbuild-wasm|resvg-wasm)[\\/]/;

const { default: driver } = await import(pathToFileURL(String(process.env.BENCH_DRIVER)).href);

// A run that instantiates the module is timed from that point, because the time before depends on the module's size.
let start = process.cpuUsage();
events.addEventListener('instantiated', () => {
  start = process.cpuUsage();
});

/**
 * @param {Context} context
 * @returns {Promise<Run>}
 */
async function runOnce(context) {
  for (const file of Object.keys(context.require.cache)) {
    if (SINGLE_USE.test(file)) Reflect.deleteProperty(context.require.cache, file);
  }
  let output = '';
  console.log = (...values) => {
    output += `${format(...values)}\n`;
  };
  start = process.cpuUsage();
  await driver(context);
  const { user, system } = process.cpuUsage(start);
  return { seconds: (user + system) / 1e6, output };
}

/**
 * Runs the driver until it has used `budget` seconds, and returns its fastest run.
 * @param {Context} context
 * @param {number} budget
 */
async function fastestRun(context, budget) {
  globalThis.gc?.();
  let fastest = await runOnce(context);
  for (let used = fastest.seconds; used < budget; ) {
    const run = await runOnce(context);
    if (run.output !== fastest.output) throw new Error('two runs printed different output');
    if (run.seconds < fastest.seconds) fastest = run;
    used += run.seconds;
  }
  return fastest;
}

/** @param {Context} context */
export default async function repeat(context) {
  await runOnce(context); // compiles what the driver reaches
  const warmUp = await fastestRun(context, WARM_UP_SECONDS);
  const requests = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  for (let first = true; !(await requests.next()).done; first = false) {
    const run = first ? warmUp : await fastestRun(context, SAMPLE_SECONDS);
    process.stdout.write(`${JSON.stringify(run)}\n`);
  }
}
