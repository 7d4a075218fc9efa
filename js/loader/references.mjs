// Translates between wrappers and their functions where a reference passes through a table or a global.

import { linkDomains, markShared } from './domains.mjs';
import { hookAccessor, hookConstructor, hookMethod } from './proxies.mjs';
import { findVisibleFunction, keepUnwrapped, wrapFunction, wrapperTargets } from './wrappers.mjs';

/** @import { Domain } from './domains.mjs' */
/** @import { Realm } from './thread.mjs' */

/** @type {WeakMap<object, Domain>} For a table or a global, the domain that wraps the functions in it. */
const containerDomains = new WeakMap();
/** @type {WeakSet<object>} The tables and globals that an instance without wrappers uses. */
const unwrappedContainers = new WeakSet();
const { get: getTableElement, set: setTableElement } = WebAssembly.Table.prototype;
const probeTable = new WebAssembly.Table({ element: 'anyfunc', initial: 1 });

/** @type {(value: unknown) => boolean} A table of `externref` can hold any function. */
function isWasmFunction(value) {
  try {
    setTableElement.call(probeTable, 0, value);
    setTableElement.call(probeTable, 0, null);
    return true;
  } catch {
    return false;
  }
}

/** @type {(container: object) => boolean} */
export const hasWrappedFunctions = (container) => containerDomains.has(container);

/**
 * Records that an instance imports or exports the table or global `container`.
 * @param {any} container
 * @param {Domain | undefined} domain that of the instance, if it has wrappers
 */
export function registerContainer(container, domain) {
  const owner = containerDomains.get(container);
  if (!domain) {
    unwrappedContainers.add(container);
  } else if (owner) {
    linkDomains(domain, owner);
    linkDomains(owner, domain);
  } else {
    containerDomains.set(container, domain);
    if (!unwrappedContainers.has(container)) return;
    // The application may hold the functions of the other instance already.
    markShared(domain);
    for (let index = 0; index < container.length; index++) keepUnwrapped(getTableElement.call(container, index));
  }
}

/** @type {(container: object, value: any) => unknown} Returns what JavaScript sees of a `value` from `container`. */
function exposeReference(container, value) {
  if (typeof value !== 'function') return value;
  const [visible, domain] = [findVisibleFunction(value), containerDomains.get(container)];
  if (visible) return visible;
  if (domain && isWasmFunction(value)) return wrapFunction(value, domain);
  keepUnwrapped(value);
  return value;
}

/**
 * Calls `store` with `args`, of which the one at `valueIndex` is a reference. Only a `funcref` rejects a wrapper.
 * @type {(args: any[], valueIndex: number, store: (args: any[]) => any, container?: object) => any}
 */
function storeReference(args, valueIndex, store, container) {
  const target = wrapperTargets.get(args[valueIndex]);
  if (!target) {
    keepUnwrapped(args[valueIndex]);
    const owner = container && containerDomains.get(container);
    if (owner && !owner.hasForeignFunctions && typeof args[valueIndex] === 'function') {
      owner.hasForeignFunctions = isWasmFunction(args[valueIndex]);
    }
    return store(args);
  }
  try {
    return store(args);
  } catch {
    const result = store(args.map((value, index) => (index === valueIndex ? target.original : value)));
    const owner = containerDomains.get(container ?? result);
    if (owner) {
      linkDomains(owner, target.domain);
    } else {
      registerContainer(container ?? result, target.domain);
    }
    return result;
  }
}

/** @param {Realm} realm */
export function hookReferences({ WebAssembly }) {
  /** @type {(valueIndex: number) => import('./proxies.mjs').MethodHook} */
  const createStoreHook = (valueIndex) => (original, container, args) =>
    storeReference(args, valueIndex, (args) => Reflect.apply(original, container, args), container);
  /** @type {import('./proxies.mjs').MethodHook} */
  const loadHook = (original, container, args) => exposeReference(container, Reflect.apply(original, container, args));

  hookMethod(WebAssembly.Table.prototype, 'get', loadHook);
  hookMethod(WebAssembly.Table.prototype, 'set', createStoreHook(1));
  hookMethod(WebAssembly.Table.prototype, 'grow', createStoreHook(1));
  hookMethod(WebAssembly.Global.prototype, 'valueOf', loadHook);
  hookAccessor(WebAssembly.Global.prototype, 'value', 'get', loadHook);
  hookAccessor(WebAssembly.Global.prototype, 'value', 'set', createStoreHook(0));
  for (const name of ['Table', 'Global']) {
    hookConstructor(WebAssembly, name, (original, args, target) =>
      storeReference(args, 1, (args) => Reflect.construct(original, args, target)),
    );
  }
}

/** @type {(global: any) => boolean} Only a global of a reference type can hold a function. */
export function isReferenceGlobal(global) {
  return !['number', 'bigint'].includes(typeof readGlobalValue(global));
}

const getGlobalValue = Object.getOwnPropertyDescriptor(WebAssembly.Global.prototype, 'value')?.get;

/** @type {(global: any) => unknown} Returns 0 for a value that JavaScript cannot read, or that is no `Global`. */
function readGlobalValue(global) {
  try {
    return getGlobalValue?.call(global);
  } catch {
    return 0;
  }
}
