// A thread of Node that receives signals for the main thread.
//
// A listener on the main thread would not run while the program is busy, so Ctrl-C and SIGTERM would stop working. The
// watchdog interrupts the main thread through the inspector instead, and then raises the signal again.

import { getBuiltinModule, printToStderr, THREAD_EXPRESSION, thread } from '../thread.mjs';
import { SAVE_TIMEOUT_MS } from './runtime.mjs';
import { getUnhookedWorker, startInspector } from './workers.mjs';

/**
 * Starts the watchdog. Returns a function that sets the signals that it watches, or `undefined` if it cannot watch any.
 * @param {string} call the call of a method of `thread` that saves state
 * @returns {((signals: string[]) => void) | undefined}
 */
export function startWatchdog(call) {
  // `reply` is 0 while a request is pending, 1 after success and 2 after a failure.
  // `phase` is 1 while the main thread saves, and 2 afterwards.
  const [reply, phase] = [0, 1].map(() => new Int32Array(new SharedArrayBuffer(4)));
  /** @param {() => void} save */
  const runForWatchdog = (save) => {
    Atomics.store(phase, 0, 1);
    save();
    Atomics.store(phase, 0, 2);
    Atomics.notify(phase, 0);
    // The program must not continue until the signal arrives.
    Atomics.wait(phase, 0, 2, SAVE_TIMEOUT_MS);
  };
  Object.assign(thread, { runForWatchdog });
  startInspector();
  const expression = `${THREAD_EXPRESSION}.runForWatchdog(() => ${THREAD_EXPRESSION}.${call})`;
  const watchdog = new (getUnhookedWorker())(`(${runWatchdog})(require)`, {
    eval: true,
    // Only Node's internal binding delivers a signal to a worker.
    execArgv: ['--expose-internals', '--no-warnings'],
    env: {},
    workerData: { reply, phase, expression, numbers: getBuiltinModule('node:os').constants.signals },
  });
  watchdog.on('error', (error) => printToStderr(`weave: cannot save state on a signal: ${error}`)).unref();

  /** @param {string[]} signals */
  const setSignals = (signals) => {
    Atomics.store(reply, 0, 0);
    watchdog.postMessage(signals);
    Atomics.wait(reply, 0, 0, SAVE_TIMEOUT_MS);
    return Atomics.load(reply, 0) === 1;
  };
  return setSignals([]) ? setSignals : undefined;
}

/** @param {(specifier: string) => any} require The body of the watchdog thread, which is evaluated as text. */
function runWatchdog(require) {
  // The main thread cannot respond while it is in a system call.
  const [START_TIMEOUT_MS, FINISH_TIMEOUT_MS] = [3_000, 60_000];
  const { process } = globalThis;
  const { parentPort, workerData } = require('node:worker_threads');
  const { reply, phase, expression, numbers } = workerData;
  /** @type {Map<string, any>} */
  const handles = new Map();

  /** @param {string} signal */
  const saveAndRaise = (signal) => {
    try {
      const session = new (require('node:inspector').Session)();
      session.connectToMainThread();
      session.post('Runtime.evaluate', { expression });
      Atomics.wait(phase, 0, 0, START_TIMEOUT_MS);
      Atomics.wait(phase, 0, 1, FINISH_TIMEOUT_MS);
    } finally {
      handles.get(signal).close();
      process.kill(process.pid, signal);
    }
  };
  parentPort?.on('message', (/** @type {string[]} */ signals) => {
    try {
      const { Signal } = require('internal/test/binding').internalBinding('signal_wrap');
      for (const [signal, handle] of handles) if (!signals.includes(signal) && handles.delete(signal)) handle.close();
      for (const signal of signals.filter((signal) => !handles.has(signal))) {
        handles.set(signal, Object.assign(new Signal(), { onsignal: () => saveAndRaise(signal) }));
        handles.get(signal).start(numbers[signal]);
      }
      Atomics.store(reply, 0, 1);
    } catch {
      Atomics.store(reply, 0, 2);
    }
    Atomics.notify(reply, 0);
  });
}
