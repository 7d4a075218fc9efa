// node read-state.mjs WOVEN...: times `saveState` on a new instance of each, whose imports must all be functions.

import fs from 'node:fs';

import { imports, saveState } from '../../js/weave.mjs';

const stubs = new Proxy({}, { get: () => new Proxy({}, { get: () => () => 0 }) });

for (const path of process.argv.slice(2)) {
  const instance = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(path)), imports(stubs));
  const before = process.cpuUsage();
  const { length } = saveState(instance);
  const { user, system } = process.cpuUsage(before);
  console.log(`${path}: ${(length / 1e6).toFixed(2)} MB in ${((user + system) / 1e3).toFixed(1)} ms of CPU time`);
}
