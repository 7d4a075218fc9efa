// Drives a headless Chromium (`$CHROMIUM`) through the DevTools protocol, over a pipe.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const FLAGS = [
  ...['--headless', '--disable-gpu', '--disable-quic', '--no-first-run', '--remote-debugging-pipe'],
  ...['--disable-background-networking', '--disable-component-update', '--disable-sync'],
  // Chromium cannot start its sandbox as root.
  ...(process.getuid?.() === 0 ? ['--no-sandbox'] : []),
];

/** One tab. */
export class Tab {
  /** @type {string[]} Exceptions, and errors and warnings on the console. */
  problems = [];
  /** @type {string[]} The URL of every request. */
  requests = [];
  /** @type {Map<number, (message: any) => void>} */
  #pendingRequests = new Map();
  #lastRequestId = 0;
  #onLoad = () => {};
  /** @type {string | undefined} */
  #session;
  #pipe;

  /** @param {import('node:child_process').ChildProcess} browser */
  constructor(browser) {
    this.#pipe = /** @type {import('node:stream').Writable} */ (browser.stdio[3]);
    let rest = '';
    /** @type {import('node:stream').Readable} */ (browser.stdio[4]).setEncoding('utf8').on('data', (chunk) => {
      const messages = (rest + chunk).split('\0');
      rest = messages.pop() ?? '';
      messages.forEach((message) => this.#receive(JSON.parse(message)));
    });
  }

  /** @param {any} message */
  #receive(message) {
    const { id, method, params } = message;
    this.#pendingRequests.get(id)?.(message);
    if (method === 'Page.loadEventFired') this.#onLoad();
    if (method === 'Network.requestWillBeSent') this.requests.push(params.request.url);
    const level = params?.entry?.level ?? (method === 'Runtime.consoleAPICalled' && params.type);
    if (method === 'Runtime.exceptionThrown' || ['error', 'warning'].includes(level)) {
      this.problems.push(JSON.stringify(params));
    }
  }

  /**
   * @param {string} method
   * @returns {Promise<any>}
   */
  send(method, params = {}) {
    const id = ++this.#lastRequestId;
    this.#pipe.write(`${JSON.stringify({ id, method, params, sessionId: this.#session })}\0`);
    return new Promise((resolve, reject) => {
      this.#pendingRequests.set(id, ({ result, error }) => (error ? reject(new Error(error.message)) : resolve(result)));
    });
  }

  async attach() {
    const { targetId } = await this.send('Target.createTarget', { url: 'about:blank' });
    this.#session = (await this.send('Target.attachToTarget', { targetId, flatten: true })).sessionId;
    await Promise.all(['Page', 'Runtime', 'Log', 'Network'].map((domain) => this.send(`${domain}.enable`)));
    const screen = { width: 1280, height: 720, deviceScaleFactor: 1, mobile: false };
    await this.send('Emulation.setDeviceMetricsOverride', screen);
  }

  /** @param {string} url Must differ from the current URL. */
  async open(url) {
    const loaded = new Promise((resolve) => (this.#onLoad = () => resolve(null)));
    await this.send('Page.navigate', { url });
    await loaded;
    await this.settle();
  }

  /**
   * Calls a function in the page. Its arguments and result travel as JSON.
   * @template {unknown[]} Args
   * @template Result
   * @param {(...args: Args) => Result} code
   * @param {Args} args
   * @returns {Promise<Awaited<Result>>}
   */
  async call(code, ...args) {
    const call = { expression: `(${code})(...${JSON.stringify(args)})`, awaitPromise: true, returnByValue: true };
    const { result, exceptionDetails } = await this.send('Runtime.evaluate', call);
    if (exceptionDetails) throw new Error(exceptionDetails.exception.description);
    return result.value;
  }

  /** Waits until the page has rendered its response to an event. */
  settle() {
    return this.call(async () => {
      for (let frames = 0; frames < 3; frames++) await new Promise(requestAnimationFrame);
    });
  }

  /** @param {string} selector */
  texts(selector) {
    return this.call((selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent), selector);
  }

  /**
   * Moves the mouse to the first such element whose text starts so: to its middle, or to a point within it.
   * @param {string} selector
   * @param {{ text?: string, offset?: [number, number] }} which
   */
  async hover(selector, which = {}) {
    const find = (/** @type {string} */ selector, /** @type {typeof which} */ { text = '', offset }) => {
      const element = [...document.querySelectorAll(selector)].find((node) => node.textContent?.startsWith(text));
      if (!element) throw new Error(`there is no ${selector} with "${text}"`);
      const { x, y, width, height } = element.getBoundingClientRect();
      return { x: x + (offset?.[0] ?? width / 2), y: y + (offset?.[1] ?? height / 2) };
    };
    const point = await this.call(find, selector, which);
    await this.send('Input.dispatchMouseEvent', { type: 'mouseMoved', ...point });
    return point;
  }

  /** @type {(...target: Parameters<Tab['hover']>) => Promise<void>} */
  click = async (...target) => {
    const click = { ...(await this.hover(...target)), button: 'left', clickCount: 1 };
    for (const type of ['mousePressed', 'mouseReleased']) {
      await this.send('Input.dispatchMouseEvent', { type, ...click });
    }
    await this.settle();
  };

  /**
   * Replaces the text of an input.
   * @param {string} selector
   * @param {string} text
   */
  async type(selector, text) {
    await this.click(selector);
    await this.call(() => document.execCommand('selectAll'));
    await this.send('Input.insertText', { text });
    await this.settle();
  }

  /** @param {'light' | 'dark'} value */
  async prefer(value) {
    await this.send('Emulation.setEmulatedMedia', { features: [{ name: 'prefers-color-scheme', value }] });
    await this.settle();
  }
}

/**
 * Starts a browser with a new profile, and ends it when `use` is done.
 * @param {(tab: Tab) => Promise<void>} use
 */
export async function withTab(use) {
  const profile = mkdtempSync(join(tmpdir(), 'weave-chromium-'));
  const browser = spawn(process.env.CHROMIUM ?? 'chromium', [...FLAGS, `--user-data-dir=${profile}`], {
    stdio: ['ignore', 'ignore', 'ignore', 'pipe', 'pipe'],
    timeout: 300_000,
  });
  await once(browser, 'spawn');
  const ended = once(browser, 'exit');
  try {
    const tab = new Tab(browser);
    const died = ended.then(() => Promise.reject(new Error('Chromium ended early')));
    await Promise.race([tab.attach().then(() => use(tab)), died]);
  } finally {
    browser.kill();
    await ended;
    rmSync(profile, { recursive: true, force: true, maxRetries: 10 });
  }
}
