// Supports `import { f } from './app.wasm'`, where the runtime resolves each import of the module as an ES module.
//
// Each import module that weaving added resolves to a generated ES module, which exports the loader's functions.

import { Domain } from '../domains.mjs';
import { createAddedImports, listListeners, needsTrapProtocol, resolveListener } from '../linking.mjs';
import { hookAccessor } from '../proxies.mjs';
import { getBuiltinModule, THREAD_EXPRESSION, thread } from '../thread.mjs';
import { exposeExports, trackInstance } from '../tracking.mjs';
import { Deno } from './runtime.mjs';

/** @import { Fields } from '../thread.mjs' */

/**
 * Returns the URL of an ES module for the import module `specifier` of `module`, unless it is one of the program's own.
 * Node 20 evaluates this function as text, on another thread.
 * @type {(module: WebAssembly.Module, url: string, specifier: string, threadExpression: string) => string | undefined}
 */
function createImportModuleUrl(module, url, specifier, threadExpression) {
  const [section] = WebAssembly.Module.customSections(module, 'weave');
  if (!section) return undefined;
  const [bytes, descriptors] = [new Uint8Array(section, 10), WebAssembly.Module.imports(module)];
  const countBytes = bytes.subarray(0, bytes.findIndex((byte) => byte < 128) + 1);
  const listenerCount = countBytes.reduceRight((count, byte) => 128 * count + (byte & 127), 0);
  const isListener = descriptors.slice(descriptors.length - listenerCount).some(({ module }) => module === specifier);
  if (!isListener && !/^weave($|:)/.test(specifier)) return undefined;
  const names = new Set(descriptors.filter(({ module }) => module === specifier).map(({ name }) => name));
  const declarations = [...names].map((name, index) => {
    const value = `${threadExpression}.resolveModuleImport(...${JSON.stringify([url, specifier, name])})`;
    return `const value${index} = ${value}; export { value${index} as ${JSON.stringify(name)} };`;
  });
  return `data:text/javascript,${encodeURIComponent(declarations.join('\n'))}`;
}

/**
 * Returns a `resolve` hook. Node 20 evaluates this function as text too.
 * @param {(url: string) => WebAssembly.Module} compileFile
 * @param {typeof createImportModuleUrl} createUrl
 * @param {string} threadExpression
 * @returns {import('node:module').ResolveHookSync}
 */
function createResolveHook(compileFile, createUrl, threadExpression) {
  return (specifier, context, resolveNext) => {
    const { parentURL = '' } = context;
    const mayBeAdded = /^file:[^?#]*\.wasm($|[?#])/.test(parentURL) && !/^\.{0,2}\//.test(specifier);
    const url = mayBeAdded && createUrl(compileFile(parentURL), parentURL, specifier, threadExpression);
    return url ? { url, shortCircuit: true } : resolveNext(specifier, context);
  };
}

/** @returns {(url: string) => WebAssembly.Module} */
function createFileCompiler() {
  const [fs, modules] = [globalThis.process.getBuiltinModule('node:fs'), new Map()];
  return (url) => modules.get(url) ?? modules.set(url, new WebAssembly.Module(fs.readFileSync(new URL(url)))).get(url);
}

export function hookModuleImports() {
  // Deno's `registerHooks` does not see these imports, so there an import map must resolve them.
  if (Deno) return adoptDenoImports();
  const { process } = globalThis;
  const compileFile = createFileCompiler();
  /** @type {Map<string, Fields>} A URL has one instance. */
  const addedImports = new Map();
  /** @type {(url: string, specifier: string, name: string) => unknown} */
  const resolveModuleImport = (url, specifier, name) => {
    const module = compileFile(url);
    const isListener = listListeners(module).some((listener) => listener.module === specifier);
    if (isListener) return resolveListener(specifier, name);
    if (!addedImports.has(url)) addedImports.set(url, createAddedImports(module, undefined));
    return addedImports.get(url)?.[specifier][name];
  };
  Object.assign(thread, { resolveModuleImport });

  const { register, registerHooks } = getBuiltinModule('node:module');
  if (registerHooks) {
    registerHooks({ resolve: createResolveHook(compileFile, createImportModuleUrl, THREAD_EXPRESSION) });
  } else if (`${process.execArgv} ${process.env.NODE_OPTIONS}`.includes('--experimental-wasm-modules')) {
    const args = `(${createFileCompiler})(), ${createImportModuleUrl}, ${JSON.stringify(THREAD_EXPRESSION)}`;
    register(`data:text/javascript,${encodeURIComponent(`export const resolve = (${createResolveHook})(${args});`)}`);
  }
}

/** Deno instantiates an imported module with its own reference to the constructor, but then reads `exports`. */
function adoptDenoImports() {
  hookAccessor(WebAssembly.Instance.prototype, 'exports', 'get', (original, instance) => {
    const exports = original.call(instance);
    if (!('weave:state' in exports)) return exports;
    let domain = thread.domains.get(exports['weave:state']);
    if (!domain) {
      const hasWrappers = needsTrapProtocol(Object.keys(exports));
      domain = new Domain(globalThis);
      exposeExports(exports, domain, hasWrappers);
      trackInstance(domain, hasWrappers);
    }
    return domain.visibleExports;
  });
}
