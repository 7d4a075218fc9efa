// Runs app.wasm by the protocol in docs/hosts.md, without the loader, on Node, Bun or `jsc`. Prints the state as JSON.

const { read, print, process } = /** @type {any} */ (globalThis);

/** @param {Uint8Array<ArrayBuffer>} bytes */
function runApp(bytes) {
  const module = new WebAssembly.Module(bytes);
  /** @type {any} */
  const imports = { weave: { write() {}, clock: () => 0n } };
  for (const { module: name } of WebAssembly.Module.imports(module)) {
    if (!name.startsWith('weave:companion') || imports[name]) continue;
    const [section] = WebAssembly.Module.customSections(module, name);
    imports[name] = new WebAssembly.Instance(new WebAssembly.Module(section)).exports;
  }
  const exports = /** @type {any} */ (new WebAssembly.Instance(module, imports).exports);
  exports.main();
  exports['weave:exit']();
  const readWord = exports['weave:state'];
  readWord(0);
  const words = BigInt64Array.from({ length: Number(readWord(2)) }, (_, index) => readWord(index));
  return JSON.stringify([...new Uint8Array(words.buffer)]);
}

if (process) import('node:fs').then((fs) => process.stdout.write(runApp(fs.readFileSync('app.wasm'))));
else print(runApp(read('app.wasm', 'binary')));
