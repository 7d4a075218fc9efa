// node host.mjs SCENARIO: calls the loader's API. The current directory must have weave.mjs and woven.wasm.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { pathToFileURL } from 'node:url';

const weave = await import(pathToFileURL('weave.mjs').href);
const module = await WebAssembly.compile(fs.readFileSync('woven.wasm'));

function start(others = {}) {
  const lines = [];
  const imports = weave.imports({ env: { base: () => 1000 }, ...others }, (line) => lines.push(line));
  const instance = new WebAssembly.Instance(module, imports);
  return { instance, lines, ...instance.exports };
}

/**
 * Like `start`, but table slot 0 reaches `base` through another instance. The module's own reference to its import
 * may be a stub, which advice sees as the import and not as `(outside)`.
 */
function startWithExternalCallee(base) {
  const [caller, other] = [start({ env: { base } }), start({ env: { base } })];
  caller.table.set(0, other.table.get(0));
  return caller;
}

const scenarios = {
  print() {
    const twiceSlowly = (n) => {
      for (const until = performance.now() + 5; performance.now() < until; );
      return 2 * n;
    };
    const { leaf, lines } = start({ talk: { on_leaf: twiceSlowly } });
    const before = performance.now();
    assert.equal(leaf(21), 1042);
    const nanoseconds = (performance.now() - before) * 1e6;
    const elapsed = Number(lines.pop());
    assert.deepEqual(lines, ['leaf(21) is longer than one chunk: é, 織 and 🧵🧵🧵🧵🧵 straddle its ends', '1042']);
    assert.ok(elapsed >= 4.99e6 && elapsed <= nanoseconds + 1, `${elapsed} of ${nanoseconds} ns`);
  },

  save() {
    const [first, second] = [start(), start()];
    first.outer(1);
    fs.writeFileSync('early.state', weave.saveState(first.instance));
    first.leaf(2);
    second.outer(2);
    fs.writeFileSync('first.state', weave.saveState(first.instance));
    fs.writeFileSync('second.state', weave.saveState(second.instance));
  },

  reset() {
    const { instance, outer, leaf } = start();
    for (let n = 0; n < 1000; n++) outer(n);
    weave.reset(instance);
    leaf(7);
    fs.writeFileSync('run.state', weave.saveState(instance));
  },

  why() {
    const { instance, leaf } = start();
    leaf(1);
    assert.equal(weave.why(instance), undefined);
    assert.throws(() => leaf(-1), WebAssembly.RuntimeError);
    assert.equal(weave.why(instance), 'a leaf may not be negative');
    fs.writeFileSync('run.state', weave.saveState(instance));
  },

  unwound() {
    const { instance, outer, leaf } = start();
    assert.throws(() => outer(-1), WebAssembly.RuntimeError);
    weave.unwound(instance);
    leaf(1);
    leaf(1);
    outer(1);
    fs.writeFileSync('run.state', weave.saveState(instance));
  },

  exit() {
    const { instance, outer, lines } = start();
    outer(30);
    assert.deepEqual(lines, []);
    weave.exit(instance);
    weave.exit(instance);
    assert.deepEqual(lines, ['1 inside, 70 left']);
  },

  outside() {
    const base = (n) => {
      if (n === 0) throw new Error('no zeros');
      return 10 * n;
    };
    const { instance, outer, lines } = startWithExternalCallee(base);
    assert.deepEqual([outer(2), outer(0)], [21, -1]);
    assert.deepEqual(lines, ['(outside)(2)', '= 20', '(outside)(0)', '(outside) threw']);
    assert.throws(() => outer(10), WebAssembly.RuntimeError);
    assert.match(weave.why(instance), /has already run/);
  },

  wrapper() {
    for (const name of ['own', 'super']) {
      let calls = 0;
      const base = (a, b, c) => (calls++, 2 * started[name](a, b, c, 7, null));
      const started = start({ env: { base } });
      assert.deepEqual([started.plain(0), started.tail(0), calls], [16, 16, 2]);
    }
  },

  catchesTrap() {
    const base = () => (assert.throws(() => plain(2), WebAssembly.RuntimeError), 5);
    const { plain, lines } = startWithExternalCallee(base);
    assert.deepEqual([plain(0), lines], [5, ['(outside)']]);
  },

  async start() {
    const { WASI } = await import('node:wasi');
    const wasi = new WASI({ version: 'preview1' });
    const instance = new WebAssembly.Instance(module, wasi.getImportObject());
    fs.writeSync(2, 'instantiated\n');
    wasi.start(instance);
  },

  unwoven() {
    const instance = new WebAssembly.Instance(new WebAssembly.Module(Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0)));
    for (const use of [weave.saveState, weave.reset, weave.exit, weave.unwound, weave.why]) {
      assert.throws(() => use(instance), /not of a woven module/);
    }
  },
};

scenarios[process.argv[2]]();
