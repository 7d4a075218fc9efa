// What all copies of the loader on one thread share.

/** @import { Domain } from './domains.mjs' */

/** @typedef {Record<string, any>} Fields */
/** @typedef {(line: string) => void} Print */
/** @typedef {typeof globalThis} Realm A global object. Each has its own `WebAssembly`, `Error` and `Promise`. */
/** @typedef {{ exports: Fields }} TrackedInstance */
/**
 * @typedef {object} EvictedState The state of one or more evicted instances, which is equal in all of them.
 * @property {string} key the entries of the sparse record, one character for each byte, and then `hostFields` as JSON
 * @property {number} entryBytes
 * @property {number} instanceCount
 * @property {number} sequenceNumber that of the first instance
 * @property {Fields} hostFields
 */

export const getBuiltinModule = globalThis.process?.getBuiltinModule;
const THREAD_KEY = Symbol.for('weave');
/** Evaluates to `thread` in code that cannot import it. */
export const THREAD_EXPRESSION = `globalThis[Symbol.for('weave')]`;

/** Only the first copy of the loader on a thread installs hooks. Otherwise each count would be saved twice. */
export const isFirstCopy = !(THREAD_KEY in globalThis);

/**
 * The copies may be of different releases, so the keys must not change.
 * @type {{
 *   watched: TrackedInstance[],
 *   listeners: Fields,
 *   print: Print,
 *   domains: WeakMap<Function, Domain>,
 *   evicted: Map<string, EvictedState>,
 * }} `domains` has the domain of each woven instance, by its export `weave:state`.
 */
export const thread = (/** @type {any} */ (globalThis)[THREAD_KEY] ??= {
  watched: [],
  listeners: {},
  print: printToStderr,
});
thread.domains ??= new WeakMap();
thread.evicted ??= new Map();

/** @type {Print} Avoids `console`, which in a worker goes through the main thread, and that may have exited. */
export function printToStderr(line) {
  try {
    getBuiltinModule('node:fs').writeSync(2, `${line}\n`);
  } catch {
    console.error(line);
  }
}

/** @type {(description: string, action: () => void) => void} A failure of the loader must not fail the program. */
export function runOrWarn(description, action) {
  try {
    action();
  } catch (error) {
    printToStderr(`weave: cannot ${description}: ${/** @type {Error} */ (error)?.message}`);
  }
}
