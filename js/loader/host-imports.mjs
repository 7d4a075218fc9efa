// The import module `weave`, which advice needs outside WASI.

import { createLazyObject } from './proxies.mjs';
import { printToStderr, thread } from './thread.mjs';

/** @import { Print } from './thread.mjs' */

export const HOST_MANAGED_KEY = Symbol.for('weave.imports');

/**
 * Adds to an import object the module `weave`, which `print` and `clock()` need outside WASI.
 * @param {WebAssembly.Imports} [others] the program's own imports, and listeners under their aspect's name
 * @param {Print} [print] receives each line that advice prints
 * @returns {WebAssembly.Imports}
 */
export function imports(others = {}, print = printToStderr) {
  const weave = createHostImports(print);
  const isWeaveKey = (/** @type {unknown} */ name) => name === 'weave' || name === HOST_MANAGED_KEY;
  return createLazyObject((name) => (isWeaveKey(name) ? weave : Reflect.get(others, name)));
}

/** @param {Print} print */
export function createHostImports(print) {
  const chunk = new Uint32Array(4);
  const decoder = new TextDecoder();
  let line = '';
  return {
    /** @type {(a: number, b: number, c: number, d: number, length: number) => void} */
    write(a, b, c, d, length) {
      chunk.set([a, b, c, d]);
      const lines = (line + decoder.decode(new Uint8Array(chunk.buffer, 0, length), { stream: true })).split('\n');
      line = lines.pop() ?? '';
      lines.forEach((completeLine) => print(completeLine));
    },
    clock: () => BigInt(Math.round(performance.now() * 1e6)),
  };
}

/** The loader exports these, so that an import map can resolve the module `weave` to it. */
export const { write, clock } = createHostImports((line) => thread.print(line));
