// Saves state when a thread exits or throws an uncaught error, and records which of those happened.
//
// The application's `exit` listeners may still call the module, so state is saved after they have run.

import { hookMethod } from '../proxies.mjs';
import { getBuiltinModule } from '../thread.mjs';
import { trapErrors } from '../traps.mjs';
import { Bun, Deno, isNode } from './runtime.mjs';

/** @import { Fields } from '../thread.mjs' */

const MAX_MESSAGE_LENGTH = 1000;

/** @type {(error: any) => Fields} Returns the field `ended` for an uncaught `error`. */
function describeUncaught(error) {
  let [kind, message] = ['threw', 'uncaught exception'];
  try {
    if (trapErrors.has(error) || error?.name === 'RuntimeError') kind = 'trapped';
    // JavaScriptCore appends the text of the calling expression.
    message = kind === 'trapped' ? `${error.message}`.replace(/ \(evaluating '.*'\)$/, '') : String(error);
  } catch {
    // `error` cannot be converted to a string.
  }
  // The reader rejects an unpaired surrogate, which encoding replaces.
  return { kind, message: new TextDecoder().decode(new TextEncoder().encode(message.slice(0, MAX_MESSAGE_LENGTH))) };
}

/** @param {(ended?: Fields) => void} saveAll */
export function hookExit(saveAll) {
  const { process } = globalThis;
  const { isMainThread } = getBuiltinModule('node:worker_threads');
  /** @type {Fields | undefined} */
  let uncaught;
  let hasSaved = false;
  /** @param {unknown} [status] The status of a worker is not that of the process. */
  const save = (status) => {
    // Deno has no event that is last however it exits, so each of its events saves.
    if (hasSaved && !Deno) return;
    hasSaved = true;
    const exited = { kind: 'exited', status: Number(status ?? process.exitCode ?? 0) & 255 };
    saveAll(uncaught ?? (isMainThread ? exited : undefined));
  };
  hookMethod(process, 'reallyExit', (original, self, args) => (save(args[0]), original.apply(self, args)));

  if (isNode) {
    hookMethod(process, 'emit', (original, self, args) => {
      let isHandled;
      try {
        return (isHandled = original.apply(self, args));
      } finally {
        if (args[0] === 'uncaughtException' && !isHandled) uncaught = describeUncaught(args[1]);
        // Node emits no `exit` after a listener of `uncaughtException` has thrown.
        if (args[0] === 'exit' || (args[0] === 'uncaughtException' && isHandled === undefined)) save();
      }
    });
    return;
  }

  // Bun and Deno do not call `process.emit`, so the loader's listener is moved after each one that the application adds.
  const { on } = process;
  const saveOnExit = () => save();
  const appendExitListener = () => on.call(process.off('exit', saveOnExit), 'exit', saveOnExit);
  for (const name of ['on', 'addListener', 'once']) {
    hookMethod(process, name, (original, self, args) => {
      const result = original.apply(self, args);
      if (args[0] === 'exit') appendExitListener();
      return result;
    });
  }
  process.on('uncaughtExceptionMonitor', (error) => {
    if (process.listenerCount('uncaughtException')) return;
    uncaught = describeUncaught(error);
    if (Deno) save();
  });
  if (Deno && isMainThread) {
    // Deno fires `unload` after an uncaught error only if the application has handled it.
    hookUnload(() => ((uncaught = undefined), save(Deno.exitCode)));
  } else {
    appendExitListener();
  }
  if (Bun) {
    // Bun does not pass an unhandled rejection to the monitor, and gives `exit` the status 0.
    process.prependListener('unhandledRejection', function rethrow(error) {
      if (process.listenerCount('unhandledRejection') > 1) return;
      process.off('unhandledRejection', rethrow);
      throw error;
    });
  }
  if (!isMainThread) hookMethod(globalThis, 'close', (original, self, args) => (save(), original.apply(self, args)));
}

/** @param {() => void} listener Runs after the application's listeners of `unload`. */
function hookUnload(listener) {
  const { addEventListener, removeEventListener } = globalThis;
  addEventListener.call(globalThis, 'unload', listener);
  hookMethod(globalThis, 'addEventListener', (original, self, args) => {
    original.apply(self, args);
    if (args[0] !== 'unload') return;
    removeEventListener.call(globalThis, 'unload', listener);
    addEventListener.call(globalThis, 'unload', listener);
  });
}
