// Reads and resets the state of instances, through their `weave:` exports.

import { encodeHostRecord } from './records.mjs';
import { thread } from './thread.mjs';
import { clearTraps, describeCalls } from './traps.mjs';

/** @import { Fields } from './thread.mjs' */

/** @type {(instance: { exports: Fields }, name: string) => (...args: number[]) => any} */
function getWeaveExport(instance, name) {
  const weaveExport = instance.exports[`weave:${name}`];
  if (!weaveExport) throw new Error('weave: this instance is not of a woven module');
  return weaveExport;
}

/** @param {{ exports: Fields }} instance */
const findDomain = (instance) => thread.domains.get(getWeaveExport(instance, 'state'));

/** @type {(instance: { exports: Fields }) => Uint8Array<ArrayBuffer>} */
export function readSnapshot(instance) {
  const readWord = getWeaveExport(findDomain(instance) ?? instance, 'state');
  readWord(0); // runs any deferred advice, which may make the state longer
  const words = new BigInt64Array(Number(readWord(2)));
  for (let index = 0; index < words.length; index++) words[index] = readWord(index);
  return new Uint8Array(words.buffer);
}

/** @type {(instance: { exports: Fields }, ended?: Fields) => Uint8Array<ArrayBuffer>[]} A snapshot and a host record. */
export function encodeInstance(instance, ended) {
  const domain = findDomain(instance);
  return [readSnapshot(instance), encodeHostRecord({ ...(domain && describeCalls(domain)), ended })];
}

/**
 * Returns the state of `instance`, for `weave report`. It can be called at any time, and the instance stays usable.
 * @param {WebAssembly.Instance} instance
 * @returns {Uint8Array<ArrayBuffer>}
 */
export function saveState(instance) {
  const [snapshot, hostRecord] = encodeInstance(instance);
  if (!hostRecord.length) return snapshot;
  const bytes = new Uint8Array(snapshot.length + hostRecord.length);
  bytes.set(snapshot);
  bytes.set(hostRecord, snapshot.length);
  return bytes;
}

/**
 * Resets all state to its initial values. No call into the instance may be active.
 * @param {{ exports: Fields }} [instance] defaults to every tracked instance on this thread
 */
export function reset(instance) {
  if (!instance) thread.evicted.clear();
  for (const target of instance ? [instance] : thread.watched) {
    const domain = findDomain(target);
    domain?.restore?.();
    getWeaveExport(domain ?? target, 'reset')();
    if (domain) clearTraps(domain);
  }
}

/**
 * Runs the advice on `exit()`, unless it has run.
 * @param {{ exports: Fields }} [instance] defaults to every tracked instance on this thread
 */
export function exit(instance) {
  (instance ? [instance] : thread.watched).forEach((target) => getWeaveExport(target, 'exit')());
}

/**
 * Notifies `instance` that a trap has unwound its outermost call, so that it resets its `cflow` state and stacks.
 * @param {WebAssembly.Instance} instance
 */
export function unwound(instance) {
  getWeaveExport(instance, 'unwound')();
}

/**
 * Returns the message of the last `trap` that advice called in `instance`.
 * @param {WebAssembly.Instance} instance
 * @returns {string | undefined}
 */
export function why(instance) {
  const readWord = getWeaveExport(instance, 'why');
  const words = [];
  for (let word = readWord(0); word !== 0; word = readWord(words.length)) words.push(word);
  return new TextDecoder().decode(Uint32Array.from(words)).replace(/\0+$/, '') || undefined;
}
