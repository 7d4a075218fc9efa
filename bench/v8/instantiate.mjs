// Preloaded into Node and its workers. Hooks WebAssembly's compilation and instantiation, to compile
// each module only once, to give whamm's output its library, and to tell when the work begins.

import fs from 'node:fs';
import { WASI } from 'node:wasi';

/** @typedef {WebAssembly.Imports | undefined} Imports */

const { Module, Instance } = WebAssembly;

/** Modules stay alive, so that the code compiled in the warm-up does. */
const compiled = /** @type {{ bytes: Buffer, module: WebAssembly.Module }[]} */ ([]);

/** The module under test, known by its size among the helpers and side modules that glue loads. */
let underTest = /** @type {WebAssembly.Module | undefined} */ (undefined);

/** Sends `instantiated` each time that an instance of the module under test is ready. */
export const events = new EventTarget();

/**
 * @param {BufferSource} source
 * @param {unknown[]} options
 * @returns {WebAssembly.Module}
 */
function compile(source, ...options) {
  const bytes = ArrayBuffer.isView(source)
    ? Buffer.from(source.buffer, source.byteOffset, source.byteLength)
    : Buffer.from(source);
  const known = compiled.find((entry) => entry.bytes.equals(bytes));
  if (known) return known.module;
  const module = Reflect.construct(Module, [source, ...options]);
  compiled.push({ bytes: Buffer.from(bytes), module });
  if (bytes.length === Number(process.env.BENCH_MODULE_BYTES)) underTest = module;
  return module;
}

/** A new instance of the library that whamm's output imports. */
function whammCore() {
  const wasi = new WASI({ version: 'preview1' });
  const module = compile(fs.readFileSync(String(process.env.WHAMM_CORE)));
  const instance = new Instance(module, { wasi_snapshot_preview1: wasi.wasiImport });
  wasi.initialize(instance);
  return instance.exports;
}

/**
 * @param {WebAssembly.Module} module
 * @param {Imports} imports
 */
function instantiate(module, imports) {
  if (Module.imports(module).some((entry) => entry.module === 'whamm_core')) {
    imports = Object.create(imports ?? null, { whamm_core: { value: whammCore() } });
  }
  for (const name of new Set(Module.imports(module).map((entry) => entry.module))) {
    if (!name.startsWith('weave:companion')) continue;
    const companion = compile(Module.customSections(module, name)[0]);
    imports = Object.create(imports ?? null, { [name]: { value: new Instance(companion).exports } });
  }
  const instance = new Instance(module, imports);
  if (module === underTest) events.dispatchEvent(new Event('instantiated'));
  return instance;
}

Object.assign(WebAssembly, {
  Module: new Proxy(Module, { construct: (_, [source, ...options]) => compile(source, ...options) }),
  Instance: new Proxy(Instance, { construct: (_, [module, imports]) => instantiate(module, imports) }),

  /** @type {(source: BufferSource, ...options: unknown[]) => Promise<WebAssembly.Module>} */
  compile: async (source, ...options) => compile(source, ...options),

  /**
   * @param {BufferSource | WebAssembly.Module} source
   * @param {Imports} imports
   * @param {unknown[]} options
   */
  async instantiate(source, imports, ...options) {
    if (source instanceof Module) return instantiate(source, imports);
    const module = compile(source, ...options);
    return { module, instance: instantiate(module, imports) };
  },
});
