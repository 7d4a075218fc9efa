// Saves state under Node, Bun and Deno, when the process or one of its workers ends.

import { evictionLimits } from '../eviction.mjs';
import { getBuiltinModule, runOrWarn, thread } from '../thread.mjs';
import { tracking } from '../tracking.mjs';
import { hookContexts } from './contexts.mjs';
import { hookModuleImports } from './es-modules.mjs';
import { hookExit } from './exit.mjs';
import { Deno } from './runtime.mjs';
import { hookSignals, trackDenoListeners } from './signals.mjs';
import { StateFiles } from './state-files.mjs';
import { hookWorkers, saveWorkers } from './workers.mjs';

/** @import { Fields } from '../thread.mjs' */

/** @param {string} loaderUrl */
export function hookProcess(loaderUrl) {
  const files = new StateFiles();
  evictionLimits.instanceCount = Number(globalThis.process.env.WEAVE_MAX_INSTANCES) || evictionLimits.instanceCount;

  /** @type {(ended?: Fields, willStop?: boolean) => void} */
  const saveAll = (ended, willStop = true) => {
    runOrWarn("save the workers' state", () => saveWorkers(files, files.name, ended, willStop));
    files.save(ended);
  };
  // Other threads call these through the inspector.
  Object.assign(thread, { saveThreadState: (/** @type {Fields} */ ended) => files.save(ended), saveAll });

  let hasHookedSignals = !getBuiltinModule('node:worker_threads').isMainThread;
  const hookSignalsOnce = () => {
    if (hasHookedSignals) return;
    hasHookedSignals = true;
    runOrWarn('save state on a signal', () => hookSignals(saveAll));
  };
  tracking.onFirstInstance = () => {
    files.createMarker();
    hookSignalsOnce();
  };
  trackDenoListeners();
  hookExit(saveAll);
  hookWorkers(files, loaderUrl, hookSignalsOnce);
  hookContexts();
  runOrWarn('hook imports of .wasm files', hookModuleImports);
  if (!Deno) getBuiltinModule('node:module').syncBuiltinESMExports();
}
