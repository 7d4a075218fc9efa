// Runs modules that `weave` has woven under Node, Bun or Deno or in a browser, and saves their state for `weave report`.
//
//   node --import ./weave.mjs app.js                    saves into the directory $WEAVE_STATE, or weave-state
//   <script type="module" src="weave.mjs"></script>     gives the page `weave.download()`
//
// Importing this file hooks instantiation, so that each woven instance is tracked automatically. An instance that is
// created with `imports(..)` is not tracked: its host calls the functions that this file exports.
//
// `weave loader` writes one file with no dependencies, because users copy it into their projects. Its sources are the
// modules in js/loader of the weave repository.

import { clock, imports, write } from './loader/host-imports.mjs';
import { hookRealm } from './loader/instantiation.mjs';
import { listen } from './loader/linking.mjs';
import { hookProcess } from './loader/process/index.mjs';
import { exit, reset, saveState, unwound, why } from './loader/state.mjs';
import { getBuiltinModule, isFirstCopy, runOrWarn } from './loader/thread.mjs';
import { download, save } from './loader/tracking.mjs';

export { download, exit, imports, listen, reset, save, saveState, unwound, why };
export { clock, write };

if (isFirstCopy) {
  hookRealm(globalThis);
  if (typeof getBuiltinModule === 'function') runOrWarn('save state', () => hookProcess(import.meta.url));
  else Object.assign(globalThis, { weave: { save, download, reset, exit, listen } });
}
