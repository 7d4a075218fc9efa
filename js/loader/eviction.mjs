// Bounds the memory that the loader retains when an application creates many instances.
//
// State can be read only from a live instance, and an instance's imports usually reference it, so no finalizer can tell
// when the application has dropped one. Instead, the least recently used instances are evicted: the loader keeps their
// state in sparse form and drops its references. If a wrapper is called later, it restores its instance.

import { encodeSparseEntries, MAX_SPARSE_SNAPSHOT_BYTES } from './records.mjs';
import { readSnapshot } from './state.mjs';
import { getBuiltinModule, printToStderr, runOrWarn, thread } from './thread.mjs';
import { clearTraps, describeCalls } from './traps.mjs';

/** @import { Domain } from './domains.mjs' */

/** The first instances get wrappers only if their module needs them, and are otherwise never evicted. */
export const UNWRAPPED_INSTANCE_COUNT = 16;
const MAX_RETAINED_MEMORY_BYTES = 512 << 20;
/** The memory limit never leaves fewer instances. */
const MIN_RETAINED_COUNT = 16;
/** Chromium has address space for about 120 memories. */
export const evictionLimits = { instanceCount: typeof getBuiltinModule === 'function' ? 1000 : 24 };

/** @type {Set<Domain>} The tracked instances that have wrappers and are not evicted. */
const retained = new Set();
let retainedMemoryBytes = 0;
/** Postpones the next scan if the last one found too few instances to evict. */
let nextScanSize = 0;
let hasWarnedOfExit = false;

/** @type {(domain: Domain) => number} Eviction runs the advice on `exit()`, so only the instance limit causes that. */
const getMemoryCost = (domain) => (domain.manifest?.mentionsExit ? 0 : domain.memoryBytes);

/** @param {Domain} domain */
export function retain(domain) {
  retained.add(domain);
  retainedMemoryBytes += getMemoryCost(domain);
}

/** @type {(fraction: number) => boolean} */
const exceedsMemoryLimit = (fraction) =>
  retained.size > MIN_RETAINED_COUNT && retainedMemoryBytes > fraction * MAX_RETAINED_MEMORY_BYTES;
/** @type {(fraction: number) => boolean} */
const exceedsInstanceLimit = (fraction) => retained.size > fraction * evictionLimits.instanceCount;

/** If a limit is exceeded, evicts instances until three quarters of it are used. */
export function evictIdleInstances() {
  if (!(exceedsInstanceLimit(1) || exceedsMemoryLimit(1)) || retained.size < nextScanSize) return;
  const candidates = [...retained].filter((domain) => domain.isEvictable && !domain.isShared && !domain.depth);
  for (const domain of candidates.sort((left, right) => left.lastUse - right.lastUse)) {
    if (exceedsInstanceLimit(0.75) || (exceedsMemoryLimit(0.75) && getMemoryCost(domain))) evict(domain);
  }
  nextScanSize = 1.125 * retained.size;
  const isRetained = (/** @type {any} */ { exports }) => !thread.domains.get(exports['weave:state'])?.restore;
  thread.watched = thread.watched.filter(isRetained);
}

/** @param {Domain} domain */
function evict(domain) {
  const { visibleExports, sequenceNumber } = domain;
  runOrWarn('run the advice on exit()', () => visibleExports['weave:exit']());
  const snapshot = readSnapshot(domain);
  domain.isEvictable = snapshot.length <= MAX_SPARSE_SNAPSHOT_BYTES;
  if (!domain.isEvictable) return;
  const [entries, hostFields] = [encodeSparseEntries(snapshot), describeCalls(domain)];
  const key = entries + JSON.stringify(hostFields);
  const newState = { key, entryBytes: entries.length, instanceCount: 0, sequenceNumber, hostFields };
  const state = thread.evicted.get(key) ?? newState;
  state.instanceCount++;
  thread.evicted.set(state.key, state);
  retained.delete(domain);
  retainedMemoryBytes -= getMemoryCost(domain);
  domain.needsPreparation = true;
  domain.restore = createRestore(domain, state);
}

/** @type {(domain: Domain, state: import('./thread.mjs').EvictedState) => () => void} */
function createRestore(domain, state) {
  return () => {
    domain.restore = undefined;
    domain.needsPreparation = domain.callees.size > 0;
    if (thread.evicted.get(state.key) !== state) {
      // `reset()` has run since the eviction.
      domain.exports['weave:reset']();
      clearTraps(domain);
    } else if (--state.instanceCount === 0) {
      thread.evicted.delete(state.key);
    }
    thread.watched.push({ exports: domain.visibleExports });
    retain(domain);
    if (!domain.manifest?.mentionsExit || hasWarnedOfExit) return;
    hasWarnedOfExit = true;
    printToStderr('weave: an evicted instance is called after its advice on exit() has run; raise WEAVE_MAX_INSTANCES');
  };
}
