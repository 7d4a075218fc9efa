// Reads the WebAssembly frames of an error, on V8 and SpiderMonkey. JavaScriptCore gives no code offsets.
//
// V8 captures at most `Error.stackTraceLimit` frames when it creates an error, and formats them at the first read of
// `stack`. So the limit is raised during a call, and the application gets the text that its own limit would have given.

import { COMPANION_PREFIX } from './companions.mjs';

/** @import { Realm } from './thread.mjs' */

/** @typedef {{ url: string, functionIndex: number, offset: number }} WasmFrame */

const RAISED_LIMIT = 1_000_000;
/** Matches `NAME (LOCATION)` or `LOCATION` of V8, and `NAME@LOCATION` of SpiderMonkey. */
const WASM_LOCATION = /(?:^|[(@])([^(@]*):wasm-function\[(\d+)\]:0x([0-9a-f]+)\)?$/;
const isJavaScriptCore = 'Bun' in globalThis || 'line' in new Error();
const canRaiseLimit = !isJavaScriptCore && typeof Error.stackTraceLimit === 'number';
/** The value that the raised limit replaced. */
let applicationLimit = Error.stackTraceLimit;

/** @type {(errorClass: ErrorConstructor) => number | undefined} Returns the previous limit, if it was changed. */
export function raiseStackTraceLimit(errorClass) {
  const limit = errorClass.stackTraceLimit;
  if (limit === RAISED_LIMIT || limit === undefined || !canRaiseLimit) return undefined;
  try {
    errorClass.stackTraceLimit = RAISED_LIMIT;
  } catch {
    return undefined; // `Error` is frozen
  }
  return (applicationLimit = limit);
}

/** @type {(errorClass: ErrorConstructor, limit: number) => void} Keeps a limit that was set during the call. */
export function restoreStackTraceLimit(errorClass, limit) {
  if (errorClass.stackTraceLimit === RAISED_LIMIT) errorClass.stackTraceLimit = limit;
}

/** @type {(errorClass: ErrorConstructor) => boolean} */
export const isStackTraceLimitRaised = (errorClass) => errorClass.stackTraceLimit === RAISED_LIMIT;

/** @type {<T>(errorClass: ErrorConstructor, prepare: Function, action: () => T) => T} */
function runWithFormatter(errorClass, prepare, action) {
  const descriptor = Object.getOwnPropertyDescriptor(errorClass, 'prepareStackTrace');
  Reflect.defineProperty(errorClass, 'prepareStackTrace', { value: prepare, configurable: true, writable: true });
  try {
    return action();
  } finally {
    if (descriptor) Reflect.defineProperty(errorClass, 'prepareStackTrace', descriptor);
    else Reflect.deleteProperty(errorClass, 'prepareStackTrace');
  }
}

/**
 * Returns the text of each frame of `error`, innermost first, or none if V8 has already formatted them.
 * @type {(realm: Realm, error: any) => string[]}
 */
export function readFrameTexts(realm, error) {
  const applicationFormatter = realm.Error.prepareStackTrace;
  /** @type {string[] | undefined} */
  let texts;
  /** @type {(error: Error, callSites: any[]) => unknown} */
  const prepare = (error, callSites) => {
    texts = callSites.map(String);
    // The first frame of the host is the wrapper.
    const wrapperIndex = texts.findIndex((text) => !text.includes('wasm-function['));
    const visibleSites = callSites.filter((_, index) => index !== wrapperIndex || index === 0);
    visibleSites.length = Math.min(visibleSites.length, Math.max(Math.trunc(applicationLimit) || 0, 0));
    if (typeof applicationFormatter === 'function') return applicationFormatter.call(realm.Error, error, visibleSites);
    return [Error.prototype.toString.call(error), ...visibleSites].join('\n    at ');
  };
  try {
    const stack = canRaiseLimit ? runWithFormatter(realm.Error, prepare, () => error.stack) : error.stack;
    // SpiderMonkey's text has no header, and the application cannot format it.
    if (typeof error.fileName === 'string') texts ??= stack.split('\n').filter(Boolean);
  } catch {
    // The application's formatter failed, or `error` is no `Error`.
  }
  return texts ?? [];
}

/**
 * Returns the frames from the innermost up to the first host frame, or `undefined` if some may be missing.
 * @param {string[]} texts the result of `readFrameTexts`
 * @param {boolean} isUnlimited the engine captured every frame, so no host frame needs to follow
 * @returns {WasmFrame[] | undefined}
 */
export function parseWasmFrames(texts, isUnlimited) {
  const frames = [];
  for (const text of texts) {
    // A companion module of `--single-memory` has no counters.
    if (text.includes(COMPANION_PREFIX)) continue;
    const [, url, functionIndex, offset] = WASM_LOCATION.exec(text) ?? [];
    if (url === undefined) return text.includes('wasm-function[') ? undefined : frames;
    frames.push({ url, functionIndex: Number(functionIndex), offset: parseInt(offset, 16) });
  }
  return frames.length && isUnlimited ? frames : undefined;
}

/** Returns whether the current stack has a WebAssembly frame. */
export function hasWasmCaller() {
  const limit = Error.stackTraceLimit;
  if (limit !== undefined) Reflect.set(Error, 'stackTraceLimit', RAISED_LIMIT);
  /** @type {(error: Error, callSites: unknown[]) => string} */
  const prepare = (_, callSites) => callSites.join('\n');
  try {
    return /wasm-function\[|\[wasm code\]/.test(`${runWithFormatter(Error, prepare, () => new Error().stack)}`);
  } finally {
    if (limit !== undefined) Reflect.set(Error, 'stackTraceLimit', limit);
  }
}

const STACK_PROBE = new Array(12_000).fill(0);

/** Returns whether enough stack is left to format a stack trace, which is not so just after a stack overflow. */
export function hasStackSpace() {
  try {
    Reflect.apply(Math.max, undefined, STACK_PROBE);
    return true;
  } catch {
    return false;
  }
}
