// node page.mjs SCENARIO: serves the current directory on the loopback address, and opens its pages in Chromium.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:http';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';

import { withTab } from '../browser/chromium.mjs';

const TYPES = { '.html': 'text/html', '.wasm': 'application/wasm' };

const server = createServer((request, response) => {
  const file = path.basename(request.url);
  if (!fs.existsSync(file)) return response.writeHead(204).end();
  response.setHeader('content-type', TYPES[path.extname(file)] ?? 'text/javascript');
  // The loader's response is delayed, as it may be on a real network.
  const send = () => response.end(fs.readFileSync(file));
  setTimeout(file === 'weave.mjs' ? 200 : 0).then(send);
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const site = `http://127.0.0.1:${server.address().port}`;

async function until(what, holds) {
  for (const end = Date.now() + 30_000; !(await holds()); await setTimeout(20)) assert.ok(Date.now() < end, what);
}

async function download(tab, name) {
  await tab.call((name) => globalThis.weave.download(name), name);
  await until(`${name} is downloaded`, () => fs.existsSync(name) && fs.statSync(name).size > 0);
}

const APP = `globalThis.ready = WebAssembly.instantiateStreaming(fetch('woven.wasm'), { env: { base: () => 0 } })
  .then(({ instance }) => { globalThis.app = instance.exports; app.outer(50); });`;

const WORKER = `import * as weave from './weave.mjs';
  const { instance } = await WebAssembly.instantiateStreaming(fetch('woven.wasm'), { env: { base: () => 0 } });
  instance.exports.outer(2);
  postMessage(weave.save());`;

const scenarios = {
  async tags(tab) {
    fs.writeFileSync('app.js', APP);
    const open = async (name, attribute) => {
      const tags = `<script type="module" src="weave.mjs"></script><script ${attribute} src="app.js"></script>`;
      fs.writeFileSync(`${name}.html`, `<!doctype html>${tags}`);
      await tab.open(`${site}/${name}.html`);
      await tab.call(() => globalThis.ready.catch(() => {}));
    };
    for (const [name, attribute] of Object.entries({ module: 'type="module"', deferred: 'defer' })) {
      await open(name, attribute);
      await tab.call(() => {
        const { app, weave } = globalThis;
        weave.reset();
        try {
          app.outer(-1);
        } catch {
          [app.leaf, app.leaf, app.outer].forEach((run) => run(1));
        }
      });
      await download(tab, `${name}.state`);
    }

    fs.writeFileSync('worker.js', WORKER);
    const saved = await tab.call(async () => {
      const worker = new globalThis.Worker('worker.js', { type: 'module' });
      const { data } = await new Promise((resolve) => (worker.onmessage = resolve));
      return [...(await data.bytes())];
    });
    fs.writeFileSync('worker.state', Uint8Array.from(saved));
    assert.deepEqual(tab.problems, []);

    await open('early', '');
    await assert.rejects(download(tab, 'early.state'), /no woven module has started since weave.mjs ran/);
  },

  // The steps that the manual tells the reader to perform.
  async manual(tab) {
    await tab.open(`${site}/index.html`);
    await until('the page has a title', () => tab.call(() => globalThis.document.title));
    await download(tab, 'weave.state');
  },
};

try {
  await withTab(async (tab) => {
    await tab.send('Page.setDownloadBehavior', { behavior: 'allow', downloadPath: process.cwd() });
    await scenarios[process.argv[2]](tab);
  });
} finally {
  server.close();
}
