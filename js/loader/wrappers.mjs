// Wraps the functions through which JavaScript enters an instance, to notice when a call throws.
//
// A wrapper replaces its function only in JavaScript. Each function has one identity there, either its wrapper or itself,
// and WebAssembly always receives the function itself.

import { listReachable } from './domains.mjs';
import { readScopes } from './scopes.mjs';
import { raiseStackTraceLimit, readFrameTexts, restoreStackTraceLimit } from './stack-traces.mjs';
import { recoverFromError } from './traps.mjs';

/** @import { Domain } from './domains.mjs' */
/** @import { SavedScopes } from './traps.mjs' */

/** @type {WeakMap<Function, Function>} What JavaScript sees for each WebAssembly function. */
const visibleFunctions = new WeakMap();
/** @type {WeakMap<Function, { original: Function, domain: Domain }>} */
export const wrapperTargets = new WeakMap();
/** Orders the calls of instances, for eviction. */
export const usageClock = { instanceCount: 0 };

/** @type {(value: any) => any} */
export const unwrap = (value) => wrapperTargets.get(value)?.original ?? value;

/** @type {(value: any) => any} Returns the identity that `value` already has in JavaScript, if any. */
export const findVisibleFunction = (value) => visibleFunctions.get(value);

/** @param {unknown} value The application holds it, so if it is a function without a wrapper, it never gets one. */
export function keepUnwrapped(value) {
  if (typeof value === 'function' && !visibleFunctions.has(value)) visibleFunctions.set(value, value);
}

/** @type {(domain: Domain) => SavedScopes} Runs before a call that may not be the outermost. */
export function prepareEntry(domain) {
  domain.restore?.();
  const instances = listReachable(domain);
  return { instances, words: readScopes(instances) };
}

/** How V8, SpiderMonkey and JavaScriptCore reject a JavaScript function as a `funcref`. */
const REFERENCE_ERROR =
  /^type incompatibility when transforming|^can only pass WebAssembly exported|^Argument value did not/;

/**
 * Returns whether a call failed before it started, because one of `args` is a wrapper and its parameter is a `funcref`.
 * @type {(domain: Domain, error: any, ...args: any[]) => boolean}
 */
function isWrapperRejected({ realm }, error, ...args) {
  if (!args.some((value) => wrapperTargets.has(value)) || !REFERENCE_ERROR.test(error?.message)) return false;
  return !readFrameTexts(realm, error)[0]?.includes('wasm-function[');
}

/** @type {(callee: Function, ...args: unknown[]) => unknown} */
const callUnwrapped = (callee, ...args) => callee(...args.map(unwrap));

/** @type {(original: Function, domain: Domain) => Function} */
export function wrapFunction(original, domain) {
  const existing = visibleFunctions.get(original);
  if (existing) return existing;
  const errorClass = domain.realm.Error;
  /** @type {(...args: unknown[]) => unknown} */
  const wrapper = (...args) => {
    const saved = domain.depth > 0 || domain.needsPreparation ? prepareEntry(domain) : undefined;
    const limit = domain.needsStackTrace ? raiseStackTraceLimit(errorClass) : undefined;
    domain.lastUse = usageClock.instanceCount;
    domain.depth++;
    try {
      return original(...args);
    } catch (error) {
      let shouldRetry = false;
      try {
        shouldRetry = isWrapperRejected(domain, error, ...args);
        if (!shouldRetry) recoverFromError(domain, error, saved);
      } catch {
        // After a stack overflow, any call may fail. An outer wrapper then runs the protocol, if the error reaches it.
        if (domain.unhandledError !== error) domain.unreportedTrapCount++;
        domain.unhandledError = error;
      }
      if (!shouldRetry) throw error;
    } finally {
      domain.depth--;
      if (limit !== undefined) restoreStackTraceLimit(errorClass, limit);
    }
    return callUnwrapped(wrapper, ...args);
  };
  visibleFunctions.set(original, wrapper);
  wrapperTargets.set(wrapper, { original, domain });
  return Object.defineProperties(wrapper, { name: { value: original.name }, length: { value: original.length } });
}
