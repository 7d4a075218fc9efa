// Saves state before a signal terminates the process.
//
// The loader watches a signal only while the application has no listener for it. So the application's handling does not
// change, and neither do libraries that count listeners.

import { hookMethod } from '../proxies.mjs';
import { Deno, isNode } from './runtime.mjs';
import { startWatchdog } from './watchdog.mjs';

/** @import { Fields } from '../thread.mjs' */

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];
const INTERRUPTED = { kind: 'interrupted' };

/** @type {Map<string, Set<unknown>>} The listeners that were added with `Deno.addSignalListener`. */
const denoListeners = new Map(SIGNALS.map((signal) => [signal, new Set()]));
/** @type {(update: 'add' | 'delete') => void} Runs after a change of `denoListeners`. */
let onDenoListenerChange = () => {};
/** Whether the loader is adding or removing its own listeners. */
let isUpdating = false;

/** Must run before the application, because Deno cannot list its signal listeners. */
export function trackDenoListeners() {
  const updates = /** @type {const} */ ({ addSignalListener: 'add', removeSignalListener: 'delete' });
  for (const [name, update] of Object.entries(updates)) {
    hookMethod(Deno, name, (original, self, args) => {
      original.apply(self, args);
      if (isUpdating) return;
      denoListeners.get(args[0])?.[update](args[1]);
      onDenoListenerChange(update);
    });
  }
}

/** @param {(ended: Fields, willStop?: boolean) => void} saveAll */
export function hookSignals(saveAll) {
  const process = /** @type {NodeJS.Process & import('node:events')} */ (globalThis.process);
  /** @type {Map<string, () => void>} The loader's own listeners, where there is no watchdog. */
  const listeners = new Map();
  /** @type {Set<unknown>} */
  const ownListeners = new Set();
  let [watched, hasEventLoopRun] = ['', false];

  /** @param {string[]} signals */
  const setListeners = (signals) => {
    for (const signal of SIGNALS) {
      const listener = listeners.get(signal) ?? (() => void process.kill(process.pid, signal));
      listeners.set(signal, listener);
      ownListeners.add(listener);
      const isListening = process.listeners(signal).includes(listener);
      if (signals.includes(signal) !== isListening) process[isListening ? 'off' : 'on'](signal, listener);
    }
  };
  const setWatchdogSignals = isNode ? startWatchdog(`saveAll(${JSON.stringify(INTERRUPTED)}, false)`) : undefined;
  /** @param {string[]} signals */
  const watch = (signals) => {
    if (isUpdating || `${signals}` === watched || !(setWatchdogSignals || hasEventLoopRun)) return;
    [watched, isUpdating] = [`${signals}`, true];
    (setWatchdogSignals ?? setListeners)(signals);
    isUpdating = false;
  };
  /** @param {string} signal */
  const isUnhandled = (signal) =>
    !denoListeners.get(signal)?.size && process.listeners(signal).every((listener) => ownListeners.has(listener));
  const watchUnhandled = () => watch(SIGNALS.filter(isUnhandled));

  // A listener runs only between events. So a program that never yields gets none, and a signal still ends it at once.
  if (setWatchdogSignals) watchUnhandled();
  else setTimeout(() => ((hasEventLoopRun = true), watchUnhandled())).unref?.();
  // Deno would call a listener that is added while it delivers a signal.
  const onListenerRemoved = setWatchdogSignals ? watchUnhandled : () => void setTimeout(watchUnhandled).unref?.();
  onDenoListenerChange = (update) => (update === 'add' ? watchUnhandled() : onListenerRemoved());
  process.prependListener('newListener', (name) => {
    if (SIGNALS.includes(name)) watch(SIGNALS.filter((signal) => signal !== name && isUnhandled(signal)));
  });
  process.on('removeListener', (name) => SIGNALS.includes(name) && !isUpdating && onListenerRemoved());

  // The application's listener may also clean up, and then raise the signal again.
  hookMethod(process, 'kill', (original, self, args) => {
    const [pid, signal = 'SIGTERM'] = args;
    if (pid === process.pid && SIGNALS.includes(signal) && isUnhandled(signal)) {
      saveAll(INTERRUPTED);
      watch([]);
    }
    return original.apply(self, args);
  });
}
