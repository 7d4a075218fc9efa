// Resolves the imports of every instantiation that the loader hooks, and decides whether the instance gets wrappers.

import { instantiateCompanions } from './companions.mjs';
import { Domain, linkDomains } from './domains.mjs';
import { UNWRAPPED_INSTANCE_COUNT } from './eviction.mjs';
import { createHostImports, HOST_MANAGED_KEY } from './host-imports.mjs';
import { readManifestHeader } from './manifest.mjs';
import { createLazyObject } from './proxies.mjs';
import { hasWrappedFunctions, isReferenceGlobal, registerContainer } from './references.mjs';
import { thread } from './thread.mjs';
import { exposeExports, tracking, trackInstance } from './tracking.mjs';
import { keepUnwrapped, usageClock, wrapperTargets } from './wrappers.mjs';

/** @import { Fields, Print, Realm } from './thread.mjs' */

/**
 * Registers listeners, for the instances that are created after this call.
 * @param {Record<string, Record<string, Function>>} listeners by aspect, and then by name
 * @param {Print} [print] receives each line that advice prints
 */
export function listen(listeners, print = thread.print) {
  for (const [aspect, byName] of Object.entries(listeners)) Object.assign((thread.listeners[aspect] ??= {}), byName);
  thread.print = print;
}

/**
 * Returns the import namespaces that weaving added to `module`, other than its listeners. Every instantiation of a woven
 * module that the loader hooks calls this function once.
 * @param {WebAssembly.Module} module
 * @param {any} userImports the import object that the application passed
 * @returns {Fields} namespaces by name
 */
export function createAddedImports(module, userImports) {
  const weave = userImports?.weave ?? createHostImports((line) => thread.print(line));
  return { __proto__: null, weave, ...instantiateCompanions(module) };
}

/** @type {(module: WebAssembly.Module) => WebAssembly.ModuleImportDescriptor[]} */
export function listListeners(module) {
  const listenerCount = readManifestHeader(module)?.listenerCount;
  return listenerCount ? WebAssembly.Module.imports(module).slice(-listenerCount) : [];
}

/** @type {(aspect: string, name: string, userImports?: any) => Function} */
export function resolveListener(aspect, name, userImports) {
  const listener = thread.listeners[aspect]?.[name] ?? userImports?.[aspect]?.[name];
  if (listener) return listener;
  const hint = `register it first, with listen({ ${JSON.stringify(aspect)}: { ${name}() {} } }) from weave.mjs`;
  throw new WebAssembly.LinkError(`weave: nothing supplies the listener ${aspect}.${name}; ${hint}`);
}

/** @type {(module: WebAssembly.Module, userImports: any) => any} Returns the import object of a woven `module`. */
function addWeaveImports(module, userImports) {
  const added = createAddedImports(module, userImports);
  for (const { module: aspect, name } of userImports?.[HOST_MANAGED_KEY] ? [] : listListeners(module)) {
    // An aspect may have the name of one of the program's own import modules.
    added[aspect] ??= Object.create(createLazyObject((field) => userImports?.[aspect]?.[field]));
    Object.defineProperty(added[aspect], name, { value: resolveListener(aspect, name, userImports), writable: true });
  }
  return createLazyObject((name) => added[name] ?? userImports?.[name]);
}

/** @type {(exportNames: string[], needsUnwound?: boolean) => boolean} */
export const needsTrapProtocol = (exportNames, needsUnwound) =>
  needsUnwound || exportNames.includes('weave:scope') || exportNames.includes('weave:trapped');

/**
 * Returns the import object to instantiate `module` with, and a function to apply to the new instance.
 * @param {Realm} realm
 * @param {WebAssembly.Module} module
 * @param {any} userImports the import object that the application passed
 * @returns {[any, (instance: WebAssembly.Instance) => WebAssembly.Instance]}
 */
export function prepareInstantiation(realm, module, userImports) {
  const manifest = readManifestHeader(module);
  const domain = new Domain(realm, manifest);
  const isTracked = manifest && !userImports?.[HOST_MANAGED_KEY];
  const exportNames = manifest ? WebAssembly.Module.exports(module).map(({ name }) => name) : [];
  let hasWrappers = needsTrapProtocol(exportNames, manifest?.needsUnwound);
  if (isTracked && usageClock.instanceCount >= UNWRAPPED_INSTANCE_COUNT) hasWrappers = true;
  /** @type {object[]} Tables and globals, which are registered once it is known whether the instance has wrappers. */
  const containers = [];

  /** @type {(value: any) => unknown} Sees each import as the engine reads it. */
  const linkImport = (value) => {
    const [target, tag] = [wrapperTargets.get(value), typeof value === 'object' && value?.[Symbol.toStringTag]];
    if (target) {
      hasWrappers = true;
      linkDomains(domain, target.domain);
      return target.original;
    }
    keepUnwrapped(value);
    // The name of a WebAssembly function is its index.
    if (typeof value === 'function' && /^\d+$/.test(value.name)) domain.hasForeignFunctions = true;
    if (tag === 'WebAssembly.Table' || (tag === 'WebAssembly.Global' && isReferenceGlobal(value))) {
      hasWrappers ||= hasWrappedFunctions(value);
      if (hasWrappers) registerContainer(value, domain);
      containers.push(value);
    } else if (tag === 'WebAssembly.Memory' && isTracked) {
      domain.memoryBytes += value.buffer.byteLength;
      tracking.hasOtherThreads ||= `${value.buffer}`.includes('Shared');
    }
    return value;
  };
  /** @type {(object: any, translate: (value: any) => unknown) => any} */
  const translateFields = (object, translate) =>
    Object(object) === object ? createLazyObject((name) => translate(object[name])) : object;

  /** @param {WebAssembly.Instance} instance */
  const adopt = (instance) => {
    for (const container of containers) registerContainer(container, hasWrappers ? domain : undefined);
    const exports = exposeExports(getOwnExports(instance), domain, hasWrappers);
    // Configurable, since napi's workers put a proxy with other exports around the instance.
    if (manifest || hasWrappers) Object.defineProperty(instance, 'exports', { value: exports, configurable: true });
    if (isTracked) trackInstance(domain, hasWrappers);
    return instance;
  };
  const linkedImports = translateFields(userImports, (namespace) => translateFields(namespace, linkImport));
  return [manifest ? addWeaveImports(module, linkedImports) : linkedImports, adopt];
}

const exportsGetter = Object.getOwnPropertyDescriptor(WebAssembly.Instance.prototype, 'exports')?.get;

/** @type {(instance: WebAssembly.Instance) => Fields} */
const getOwnExports = (instance) => exportsGetter?.call(instance) ?? instance.exports;
