// Hooks each `vm` context, which has a `WebAssembly` of its own.

import { hookRealm } from '../instantiation.mjs';
import { hookMethod } from '../proxies.mjs';
import { getBuiltinModule, runOrWarn } from '../thread.mjs';

export function hookContexts() {
  const vm = getBuiltinModule('node:vm');
  const { runInContext } = vm.Script.prototype;
  /** @type {WeakSet<object>} */
  const hookedContexts = new WeakSet();
  /** @param {any} context */
  const hookContext = (context) => {
    if (Object(context) !== context || hookedContexts.has(context) || !vm.isContext(context)) return;
    hookedContexts.add(context);
    runOrWarn('hook a vm context', () => {
      const script = new vm.Script('({ WebAssembly: this.WebAssembly, Error, Object, Promise })');
      hookRealm(runInContext.call(script, context));
    });
  };
  hookMethod(vm, 'createContext', (original, self, args) => {
    const context = original.apply(self, args);
    hookContext(context);
    return context;
  });
  // `runInNewContext` creates its context without the hook above.
  hookMethod(vm.Script.prototype, 'runInContext', (original, self, args) => {
    hookContext(args[0]);
    return original.apply(self, args);
  });
}
