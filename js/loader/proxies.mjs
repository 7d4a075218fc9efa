// Proxies that replace built-in functions and import objects, and keep their other properties.

/** @type {(get: (name: any) => unknown) => any} Some glue code creates its imports on demand, in a proxy. */
export const createLazyObject = (get) => new Proxy({}, { get: (_, name) => get(name) });

/** @typedef {(original: Function, self: any, args: any[]) => unknown} MethodHook */

/** @type {(owner: any, name: string, apply: MethodHook) => void} */
export function hookMethod(owner, name, apply) {
  if (!owner?.[name]) return;
  const value = new Proxy(owner[name], { apply });
  // Some methods of Bun are read-only.
  if (!Reflect.set(owner, name, value)) Reflect.defineProperty(owner, name, { value });
}

/** @type {(owner: any, name: string, kind: 'get' | 'set', apply: MethodHook) => void} */
export function hookAccessor(owner, name, kind, apply) {
  const accessor = Object.getOwnPropertyDescriptor(owner, name)?.[kind];
  if (accessor) Object.defineProperty(owner, name, { [kind]: new Proxy(accessor, { apply }) });
}

/** @type {(owner: any, name: string, construct: (original: Function, args: any[], target: Function) => any) => void} */
export function hookConstructor(owner, name, construct) {
  if (!owner[name]) return;
  // Some constructors of Bun are accessors with no setter.
  Object.defineProperty(owner, name, { value: new Proxy(owner[name], { construct }), writable: true });
  Reflect.set(owner[name].prototype, 'constructor', owner[name]);
}
