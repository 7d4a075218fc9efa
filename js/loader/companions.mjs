// Instantiates the companion modules of a module that was woven with `--single-memory`.
//
// A companion is the custom section that has the name of its import module. It imports nothing.

/** @import { Fields } from './thread.mjs' */

/** The prefix of each companion's section name, and of its module name in a stack trace. */
export const COMPANION_PREFIX = 'weave:companion';

/** @type {WeakMap<WebAssembly.Module, [string, WebAssembly.Module][]>} Names and compiled companions, by woven module. */
const compiledCompanions = new WeakMap();
/** The constructors as they were before the loader hooked them. */
const unhookedConstructors = { Module: WebAssembly.Module, Instance: WebAssembly.Instance };

/** @type {(module: WebAssembly.Module) => [string, WebAssembly.Module][]} */
function compileCompanions(module) {
  const { Module } = unhookedConstructors;
  const names = new Set(Module.imports(module).map((descriptor) => descriptor.module));
  return [...names]
    .filter((name) => name.startsWith(COMPANION_PREFIX))
    .map((name) => {
      const [section] = Module.customSections(module, name);
      if (!section) throw new WebAssembly.LinkError(`weave: the module imports ${name}, but lacks that custom section`);
      return [name, new Module(section)];
    });
}

/**
 * Returns the exports of a new instance of each companion of `module`, by import module. They serve one instantiation.
 * @param {WebAssembly.Module} module
 * @returns {Fields}
 */
export function instantiateCompanions(module) {
  const companions = compiledCompanions.get(module) ?? compileCompanions(module);
  compiledCompanions.set(module, companions);
  const { Instance } = unhookedConstructors;
  return Object.fromEntries(companions.map(([name, companion]) => [name, new Instance(companion).exports]));
}
