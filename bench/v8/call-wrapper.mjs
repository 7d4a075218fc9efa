// node call-wrapper.mjs WOVEN EXPORT: times a call of EXPORT(1) without and with the loader. WOVEN must import nothing.

import fs from 'node:fs';

const [path, exportName] = process.argv.slice(2);
const CALL_COUNT = 20_000_000;

/** @param {string} label */
function timeCalls(label) {
  const { exports } = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(path)));
  // Each loop is compiled separately, so that the two share no type feedback.
  const runLoop = new Function('callee', `/* ${label} */ for (let index = 0; index < ${CALL_COUNT}; index++) callee(1);`);
  runLoop(exports[exportName]);
  const before = process.cpuUsage();
  runLoop(exports[exportName]);
  console.log(`${label}: ${((process.cpuUsage(before).user * 1e3) / CALL_COUNT).toFixed(1)} ns of CPU time for a call`);
}

timeCalls('without the loader');
await import('../../js/weave.mjs');
timeCalls('with the loader');
