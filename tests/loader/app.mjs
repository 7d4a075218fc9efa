// node --import ./weave.mjs app.mjs SCENARIO [DETAIL]: an application that does not use the loader's API.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import fs from 'node:fs';

const bytes = fs.readFileSync('woven.wasm');
const module = new WebAssembly.Module(bytes);
const env = { base: () => 1000 };
const start = (base = env.base) => new WebAssembly.Instance(module, { env: { base } }).exports;

/** Sends SIGINT from another process, after the loader's thread has had time to start. */
const interrupt = () => spawn('sh', ['-c', `sleep 1; kill -INT ${process.pid}`], { stdio: 'ignore' });
const idle = () => setTimeout(() => {}, 60_000);

const endings = {
  exit() {
    start().outer(1);
    process.exit(3);
  },
  exitInListener() {
    const { outer } = start();
    process.on('exit', () => (outer(1), process.exit(4)));
  },
  uncaught() {
    start().outer(1);
    throw new Error('on purpose');
  },
  busy() {
    start().outer(1);
    interrupt();
    for (const until = Date.now() + 60_000; Date.now() < until; );
  },
  idle() {
    start().outer(1);
    interrupt();
    idle();
  },
  ownHandler() {
    const { outer } = start();
    process.once('SIGINT', () => setTimeout(() => (outer(1), process.exit(5)), 200));
    interrupt();
    idle();
  },
  raisedAgain() {
    const { outer } = start();
    process.once('SIGINT', () => (outer(1), process.kill(process.pid, 'SIGINT')));
    interrupt();
    idle();
  },
  killed() {
    start().outer(1);
    process.kill(process.pid, 'SIGKILL');
  },
};

const scenarios = {
  async ways() {
    const response = new Response(bytes, { headers: { 'content-type': 'application/wasm' } });
    const instances = [
      new WebAssembly.Instance(module, { env }),
      await WebAssembly.instantiate(module, { env }),
      (await WebAssembly.instantiate(bytes, { env })).instance,
      (await WebAssembly.instantiateStreaming(response, { env })).instance,
    ];
    for (const instance of instances) {
      assert.ok(instance instanceof WebAssembly.Instance && instance.constructor === WebAssembly.Instance);
      assert.deepEqual(Object.keys(instance.exports), ['leaf', 'outer']);
      assert.equal(instance.exports.outer(1), 1001);
      assert.equal(new Proxy(instance, { get: () => 'as napi does' }).exports, 'as napi does');
    }
    (await WebAssembly.instantiate(fs.readFileSync('other.wasm'), { env })).instance.exports.leaf(1);
    await assert.rejects(WebAssembly.instantiate(Uint8Array.of(1)), WebAssembly.CompileError);
    await assert.rejects(WebAssembly.instantiate(module, { env: {} }), WebAssembly.LinkError);
  },

  ends: (how) => endings[how](),

  // The comments count the runs of `leaf` inside `outer`.
  traps() {
    let next;
    const { outer, leaf } = start(() => {
      const now = next;
      next = undefined;
      now?.();
      return 0;
    });
    assert.throws(() => outer(-1), WebAssembly.RuntimeError);
    leaf(1);

    next = () => assert.fail('the host throws');
    assert.throws(() => outer(1), /the host throws/); // 1
    leaf(1);

    const catchTrap = () => {
      assert.throws(() => leaf(-1), WebAssembly.RuntimeError);
      leaf(1);
    };
    next = catchTrap;
    outer(1); // 2 and 3

    // `f` calls its import, so this call of `outer` passes no wrapper.
    const caller = Uint8Array.of(
      ...[0, 97, 115, 109, 1, 0, 0, 0, 1, 6, 1, 96, 1, 127, 1, 127, 2, 7, 1, 1, 109, 1, 102, 0, 0],
      ...[3, 2, 1, 0, 7, 5, 1, 1, 102, 0, 1, 10, 8, 1, 6, 0, 32, 0, 16, 0, 11],
    );
    next = catchTrap;
    new WebAssembly.Instance(new WebAssembly.Module(caller), { m: { f: outer } }).exports.f(1); // 4 and 5
  },

  identity(aspect) {
    const { leaf } = start();
    assert.equal(`${leaf}`.includes('[native code]'), aspect === 'calls', 'only `cflow` needs a wrapper');
    assert.deepEqual([leaf.name, leaf.length], [aspect === 'calls' ? '1' : '2', 1]);
    const table = new WebAssembly.Table({ element: 'anyfunc', initial: 1 });
    table.set(0, leaf);
    table.grow(1, leaf);
    assert.deepEqual([table.get(0), table.get(1)], [leaf, leaf]);
    assert.equal(new WebAssembly.Table({ element: 'anyfunc', initial: 1 }, leaf).get(0), leaf);
    assert.ok(new WebAssembly.Global({ value: 'anyfunc' }, leaf) instanceof WebAssembly.Global);

    const relay = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync('relay.wasm')), { env: { f: leaf } });
    assert.equal(relay.exports.table.get(0), leaf);
    assert.equal(relay.exports.f, leaf);
    const relayModule = new WebAssembly.Module(fs.readFileSync('relay.wasm'));
    const unlinked = new WebAssembly.Instance(relayModule, { env: { f() {} } });
    assert.deepEqual(Reflect.ownKeys(unlinked), []);
  },
};

await scenarios[process.argv[2]](process.argv[3]);
