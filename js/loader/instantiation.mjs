// Hooks each function of the JavaScript API that creates an instance.

import { hookJspi } from './jspi.mjs';
import { prepareInstantiation } from './linking.mjs';
import { isModule } from './manifest.mjs';
import { hookConstructor, hookMethod } from './proxies.mjs';
import { hookReferences } from './references.mjs';

/** @import { Realm } from './thread.mjs' */

/** @type {WeakSet<object>} The `WebAssembly` objects that have been hooked. */
const hookedNamespaces = new WeakSet();

/** @param {Realm} realm A `vm` context that was given the `WebAssembly` of another realm is left as it is. */
export function hookRealm(realm) {
  if (!realm.WebAssembly || hookedNamespaces.has(realm.WebAssembly)) return;
  hookedNamespaces.add(realm.WebAssembly);
  hookInstantiation(realm);
  hookReferences(realm);
  hookJspi(realm);
}

/** @param {Realm} realm */
function hookInstantiation(realm) {
  const { WebAssembly, Promise, Object } = realm;
  const { compile, compileStreaming, instantiate } = WebAssembly;
  /** @type {(module: WebAssembly.Module, userImports: unknown) => Promise<WebAssembly.Instance>} */
  const instantiateModule = (module, userImports) => {
    try {
      const [allImports, adopt] = prepareInstantiation(realm, module, userImports);
      return instantiate(module, allImports).then(adopt);
    } catch (error) {
      return Promise.reject(error);
    }
  };
  /** @type {(compiler: Function, args: any[]) => Promise<WebAssembly.WebAssemblyInstantiatedSource>} */
  const compileAndInstantiate = (compiler, [source, userImports, ...options]) =>
    compiler(source, ...options).then((/** @type {WebAssembly.Module} */ module) =>
      instantiateModule(module, userImports).then((instance) => Object.assign(new Object(), { module, instance })),
    );
  hookMethod(WebAssembly, 'instantiate', (_, __, args) =>
    isModule(args[0]) ? instantiateModule(args[0], args[1]) : compileAndInstantiate(compile, args),
  );
  hookMethod(WebAssembly, 'instantiateStreaming', (_, __, args) => compileAndInstantiate(compileStreaming, args));
  hookConstructor(WebAssembly, 'Instance', (original, args, target) => {
    if (!isModule(args[0])) return Reflect.construct(original, args, target);
    const [allImports, adopt] = prepareInstantiation(realm, args[0], args[1]);
    return adopt(Reflect.construct(original, [args[0], allImports], target));
  });
}
