// node browsers.mjs firefox|chromium SCRIPT...: runs each script in a page of its own, after the loader, and writes the
// page's state to INDEX.state. A script is an expression that can use `readFile`, `scenarios` and `runTasks`.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:http';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';

import { withTab } from '../browser/chromium.mjs';

const [browserName, ...scripts] = process.argv.slice(2);
const { promise: finished, resolve, reject } = Promise.withResolvers();
setTimeout(() => reject(new Error('timeout')), 120_000).unref();

const createPage = (index) => `<!doctype html><script type="module" src="weave.mjs"></script><script type="module">
  import { scenarios } from './faults.mjs';
  import { runTasks } from './tasks.mjs';
  const readFile = async (name) => (await fetch(name)).arrayBuffer();
  try {
    await ${scripts[index]};
    await fetch('${index}.state', { method: 'POST', body: weave.save() });
    ${index + 1 < scripts.length ? `location = '${index + 1}.html'` : `fetch('done', { method: 'POST' })`};
  } catch (error) {
    fetch('error', { method: 'POST', body: error + '\\n' + error.stack });
  }
</script>`;

const server = createServer(async (request, response) => {
  const name = path.basename(request.url);
  if (request.method === 'POST') {
    const body = await buffer(request);
    if (name === 'done') resolve();
    else if (name === 'error') reject(new Error(`${body}`));
    else fs.writeFileSync(name, body);
    return response.end();
  }
  response.setHeader('content-type', name.endsWith('.html') ? 'text/html' : 'text/javascript');
  const filePath = [name, path.join(import.meta.dirname, name)].find((candidate) => fs.existsSync(candidate));
  response.end(name.endsWith('.html') ? createPage(parseInt(name)) : filePath && fs.readFileSync(filePath));
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const { port } = server.address();
const url = `http://127.0.0.1:${port}/0.html`;

async function runFirefox() {
  const profile = path.resolve('firefox-profile');
  // Firefox's background requests go to this server, as their proxy, and so never leave the machine.
  const preferences = {
    'network.proxy.type': 1,
    'network.proxy.http': '127.0.0.1',
    'network.proxy.http_port': port,
    'network.proxy.ssl': '127.0.0.1',
    'network.proxy.ssl_port': port,
    'network.proxy.failover_direct': false,
    'network.proxy.allow_bypass': false,
    'network.captive-portal-service.enabled': false,
    'network.connectivity-service.enabled': false,
    'network.dns.disabled': true,
    'network.trr.mode': 5,
    'datareporting.policy.dataSubmissionEnabled': false,
  };
  fs.mkdirSync(profile, { recursive: true });
  const lines = Object.entries(preferences).map((entry) => `user_pref(${JSON.stringify(entry).slice(1, -1)});\n`);
  fs.writeFileSync(path.join(profile, 'user.js'), lines.join(''));
  const args = ['--headless', '--no-remote', '--profile', profile, url];
  const env = { ...process.env, HOME: profile };
  const browser = spawn(process.env.FIREFOX ?? 'firefox-esr', args, { stdio: 'ignore', env });
  const exited = once(browser, 'exit');
  try {
    await Promise.race([finished, exited.then(() => assert.fail('Firefox exited early'))]);
  } finally {
    browser.kill();
    await exited;
  }
}

try {
  if (browserName === 'firefox') await runFirefox();
  else await withTab((tab) => Promise.all([finished, tab.open(url)]));
} finally {
  server.close().closeAllConnections();
}
