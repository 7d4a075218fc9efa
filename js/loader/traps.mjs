// The host's side of the trap protocol in docs/hosts.md: records the frames of each trap, and restores the scopes.
//
// A trap counts as unreported from the moment that its token is read until its frames are recorded. So a failure in
// between makes `weave report` fail, and never gives a wrong count.

import { listReachable } from './domains.mjs';
import { writeScopes } from './scopes.mjs';
import { hasStackSpace, hasWasmCaller, parseWasmFrames, readFrameTexts } from './stack-traces.mjs';
import { raiseStackTraceLimit, restoreStackTraceLimit } from './stack-traces.mjs';

/** @import { Domain } from './domains.mjs' */
/** @import { Fields } from './thread.mjs' */

/** @typedef {{ instance: Domain, token: number, instances: Domain[] }} Trap `instances` are all that the call can reach. */
/** @typedef {{ instances: Domain[], words: number[] }} SavedScopes */

/** @type {WeakSet<object>} The errors whose frames have been read. */
const inspectedErrors = new WeakSet();
/** @type {WeakSet<object>} The errors that were traps, including stack overflows in WebAssembly. */
export const trapErrors = new WeakSet();
/** @type {{ traps: Trap[], error: unknown }[]} Stack overflows that wait for enough stack to read their frames. */
let deferredTraps = [];

/** @type {(domain: Domain) => Trap[]} Reads the token of each instance that a call into `domain` can interrupt. */
export function takeTraps(domain) {
  const [traps, instances] = [/** @type {Trap[]} */ ([]), listReachable(domain)];
  for (const instance of instances) {
    const token = instance.exports['weave:trapped']?.();
    if (!token) continue;
    instance.unreportedTrapCount++;
    traps.push({ instance, token: token >>> 0, instances });
  }
  return traps;
}

/** @type {(error: any) => boolean} Returns whether the engine may have raised `error` in the middle of a function. */
const mayBeTrap = (error) =>
  error?.name === 'RuntimeError' ||
  (['RangeError', 'InternalError'].includes(error?.name) && /call stack|recursion/.test(error.message));

/**
 * Returns the URL that the frames of `instance` have, if no other code that the call can reach has the same.
 * @type {(trap: Trap) => string | undefined}
 */
function findUniqueUrl({ instance, instances }) {
  const url = findUrl(instance);
  if (instances.some((other) => other !== instance && findUrl(other) === url)) return undefined;
  // SpiderMonkey names a module after the line that compiled it, which may have compiled an unwoven one too.
  const isLinked = instance.needsPreparation || instance.hasForeignFunctions;
  return isLinked && url?.includes(' > WebAssembly') ? undefined : url;
}

/** @type {(instance: Domain) => string | undefined} */
function findUrl(instance) {
  const { realm, readScopeWord } = instance;
  if (instance.url !== undefined || !readScopeWord) return instance.url;
  const limit = raiseStackTraceLimit(realm.Error);
  try {
    // This index traps, and changes no state.
    readScopeWord(-1);
  } catch (error) {
    instance.url = parseWasmFrames(readFrameTexts(realm, error), true)?.[0]?.url;
  } finally {
    if (limit !== undefined) restoreStackTraceLimit(realm.Error, limit);
  }
  return instance.url;
}

/**
 * Adds the frames of `error` to the histograms of the instances in `traps`.
 * @param {Trap[]} traps
 * @param {any} error
 * @param {boolean} isUnlimited the engine captured every frame
 */
export function recordTraps(traps, error, isUnlimited) {
  if (!traps.length) return;
  // An instance has a token also if it called the host through a table. Such a call needs no correction.
  const isNewTrap = mayBeTrap(error) && !inspectedErrors.has(error);
  if (isNewTrap) inspectedErrors.add(error);
  const frames = isNewTrap ? parseWasmFrames(readFrameTexts(traps[0].instance.realm, error), isUnlimited) : [];
  if (!frames) return;
  if (frames.length) trapErrors.add(error);
  for (const trap of traps) {
    const { instance, token } = trap;
    const isAlone = !instance.needsPreparation && !instance.hasForeignFunctions;
    const url = isAlone || !frames.length ? frames[0]?.url : findUniqueUrl(trap);
    if (url === undefined && frames.length) continue;
    for (const { functionIndex, offset } of frames.filter((frame) => frame.url === url)) {
      const key = `${functionIndex} ${offset} ${token}`;
      const row = instance.trapFrames.get(key);
      if (row) row[3]++;
      else instance.trapFrames.set(key, [functionIndex, offset, token, 1]);
    }
    instance.unreportedTrapCount--;
  }
}

function recordDeferredTraps() {
  if (!deferredTraps.length || !hasStackSpace()) return;
  for (const { traps, error } of deferredTraps.splice(0)) recordTraps(traps, error, false);
}

/**
 * Runs the trap protocol after a call through a wrapper of `domain` has thrown `error`.
 * @param {Domain} domain its `depth` includes the call
 * @param {any} error
 * @param {SavedScopes | undefined} saved the scope words at the entry, unless it was outermost
 */
export function recoverFromError(domain, error, saved) {
  const { realm } = domain;
  const isRuntimeError = error instanceof realm.WebAssembly.RuntimeError;
  // While the start function runs, the exports are not available.
  if (isRuntimeError && domain.manifest && !('weave:state' in domain.exports)) domain.unreportedTrapCount++;
  const traps = takeTraps(domain);
  if (traps.length && !isRuntimeError && mayBeTrap(error)) deferredTraps.push({ traps, error });
  else recordTraps(traps, error, false);
  if (saved) writeScopes(saved.instances, saved.words);
  if (domain.depth === 1 && !(domain.needsPreparation && hasWasmCaller())) {
    for (const { exports } of listReachable(domain)) exports['weave:unwound']();
  }
  if (domain.unhandledError === error && error !== undefined) {
    domain.unhandledError = undefined;
    domain.unreportedTrapCount--;
  }
  recordDeferredTraps();
  if (isRuntimeError && !traps.length && domain.needsStackTrace && !inspectedErrors.has(error)) {
    // Applies the application's limit to the stack trace of an explicit trap.
    inspectedErrors.add(error);
    readFrameTexts(realm, error);
  }
}

/** @type {(instance: Domain) => Fields} Returns the fields of the host record that describe the calls of `instance`. */
export function describeCalls(instance) {
  if (!('weave:trapped' in instance.exports)) return {};
  recordDeferredTraps();
  const isRunning = instance.depth > 0 || (instance.isShared && hasWasmCaller());
  return {
    ...(instance.trapFrames.size > 0 && { frames: [...instance.trapFrames.values()].map((row) => [...row]) }),
    ...(instance.unreportedTrapCount > 0 && { unreported: instance.unreportedTrapCount }),
    ...(isRunning && { running: true }),
  };
}

/** @param {Domain} instance */
export function clearTraps(instance) {
  deferredTraps = deferredTraps.filter(({ traps }) => traps[0].instance !== instance);
  instance.trapFrames.clear();
  instance.unreportedTrapCount = 0;
  instance.unhandledError = undefined;
}
