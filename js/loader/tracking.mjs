// The instances that the application creates, and their state as one file.

import { attachExports } from './domains.mjs';
import { evictIdleInstances, retain } from './eviction.mjs';
import { encodeHostRecord, encodeSparseEntries, encodeSparseRecord, MAX_SPARSE_SNAPSHOT_BYTES } from './records.mjs';
import { isReferenceGlobal, registerContainer } from './references.mjs';
import { encodeInstance, reset } from './state.mjs';
import { thread } from './thread.mjs';
import { keepUnwrapped, usageClock, wrapFunction } from './wrappers.mjs';

/** @import { Domain } from './domains.mjs' */
/** @import { Fields } from './thread.mjs' */

export const tracking = { hasOtherThreads: false, onFirstInstance() {} };

/** A thread with more instances saves them all as sparse records. */
const MAX_FULL_SNAPSHOT_COUNT = 16;

/** The exports that run no code of the program, and that the host may call at any time. */
const ACCESSOR_EXPORT = /^weave:(?!exit$|_start$)/;

/** @type {(readWord: Function, domain: Domain) => Function} A snapshot without its host record gives wrong counts. */
const guardStateExport = (readWord, domain) => (/** @type {number} */ index) => {
  if (!index && 'weave:trapped' in domain.exports && (domain.trapFrames.size || domain.unreportedTrapCount)) {
    throw new Error('weave: the loader holds traps that weave:state omits; call saveState(instance) from weave.mjs');
  }
  return readWord(index);
};

/**
 * Returns the exports that the application sees of a new instance.
 * @param {Fields} exports
 * @param {Domain} domain
 * @param {boolean} hasWrappers
 * @returns {Fields}
 */
export function exposeExports(exports, domain, hasWrappers) {
  const { Table, Global, Memory } = domain.realm.WebAssembly;
  const visibleExports = Object.create(null);
  attachExports(domain, exports);
  for (const [name, value] of Object.entries(exports)) {
    let visibleValue = value;
    if (typeof value !== 'function') {
      const isContainer = value instanceof Table || (value instanceof Global && isReferenceGlobal(value));
      if (isContainer) registerContainer(value, hasWrappers ? domain : undefined);
      if (value instanceof Memory && domain.manifest) domain.memoryBytes += value.buffer.byteLength;
    } else if (!hasWrappers) {
      keepUnwrapped(value);
    } else if (name === 'weave:state') {
      visibleValue = guardStateExport(value, domain);
    } else if (name === 'weave:reset') {
      visibleValue = () => reset(domain);
    } else if (!ACCESSOR_EXPORT.test(name)) {
      visibleValue = wrapFunction(value, domain);
    }
    // Emscripten allocates a slot in the program's table for each enumerable export.
    Object.defineProperty(visibleExports, name, { value: visibleValue, enumerable: !name.startsWith('weave:') });
  }
  if ('weave:state' in exports) {
    thread.domains.set(exports['weave:state'], domain).set(visibleExports['weave:state'], domain);
  }
  return (domain.visibleExports = Object.freeze(visibleExports));
}

/** @type {(domain: Domain, hasWrappers: boolean) => void} Includes a woven instance in the state that is saved. */
export function trackInstance(domain, hasWrappers) {
  evictIdleInstances();
  domain.sequenceNumber = domain.lastUse = ++usageClock.instanceCount;
  thread.watched.push({ exports: domain.visibleExports });
  domain.isEvictable = hasWrappers;
  if (hasWrappers) retain(domain);
  if (domain.sequenceNumber === 1) tracking.onFirstInstance();
}

/**
 * Yields the records of every tracked instance on this thread, in the order in which the instances were created.
 * @param {Fields} [ended] how the process ended
 * @returns {Generator<Uint8Array<ArrayBuffer>>}
 */
export function* encodeThreadState(ended) {
  const live = thread.watched.map((instance) => ({
    instance,
    sequenceNumber: thread.domains.get(instance.exports['weave:state'])?.sequenceNumber ?? 0,
  }));
  const states = [...live, ...thread.evicted.values()];
  for (const state of states.sort((left, right) => left.sequenceNumber - right.sequenceNumber)) {
    if ('instance' in state) {
      const [snapshot, hostRecord] = encodeInstance(state.instance, ended);
      const isSparse = states.length > MAX_FULL_SNAPSHOT_COUNT && snapshot.length <= MAX_SPARSE_SNAPSHOT_BYTES;
      yield isSparse ? encodeSparseRecord(encodeSparseEntries(snapshot), 1) : snapshot;
      yield hostRecord;
    } else {
      yield encodeSparseRecord(state.key.slice(0, state.entryBytes), state.instanceCount);
      yield encodeHostRecord({ ...state.hostFields, ended });
    }
  }
}

/** Returns the state of every tracked instance on this thread, as one state file. */
export function save() {
  if (tracking.hasOtherThreads) {
    console.warn('weave: this state leaves out the other threads, which must each save their own');
  }
  return new Blob([...encodeThreadState()]);
}

/** In a page, downloads the result of `save` as the file `name`. */
export function download(name = 'weave.state') {
  if (!thread.watched.length) throw new Error('weave: no woven module has started since weave.mjs ran');
  const href = URL.createObjectURL(save());
  Object.assign(globalThis.document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
