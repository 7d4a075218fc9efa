// Preloads the loader in each worker, and makes workers save before they are stopped.

import { hookConstructor, hookMethod } from '../proxies.mjs';
import { getBuiltinModule, printToStderr, runOrWarn, THREAD_EXPRESSION } from '../thread.mjs';
import { Bun, Deno, isNode, SAVE_TIMEOUT_MS } from './runtime.mjs';

/** @import { Fields } from '../thread.mjs' */
/** @import { StateFiles } from './state-files.mjs' */

/** Matches the shebang and the `use strict` directive, which must stay at the start of a script. */
const DIRECTIVES = /^(#!.*\n)?((\s|\/\/.*\n|\/\*[^]*?\*\/)*(['"])use strict\4)?/;
/** In the environment of a worker that is starting, holds the application's own `NODE_OPTIONS` as a JSON array. */
const ORIGINAL_OPTIONS_VARIABLE = 'WEAVE_NODE_OPTIONS';

/** @type {typeof import('node:worker_threads').Worker} */
let UnhookedWorker;
/** @type {ReturnType<typeof connectInspector> | undefined} */
let inspector;

export const getUnhookedWorker = () => UnhookedWorker;

/** Must run before a worker is created: Node can crash if a worker exits while the session opens. */
export function startInspector() {
  if (!isNode || !getBuiltinModule('node:worker_threads').isMainThread) return;
  runOrWarn("reach the workers' state", () => (inspector ??= connectInspector()));
}

/** @type {(files: StateFiles, loaderUrl: string, onWorker: () => void) => void} */
export function hookWorkers(files, loaderUrl, onWorker) {
  const workers = getBuiltinModule('node:worker_threads');
  const { Worker } = workers;
  UnhookedWorker = Worker;
  restoreNodeOptions();
  hookMethod(Worker.prototype, 'terminate', (original, self, args) => {
    runOrWarn("save a worker's state", () => saveWorkers(files, `${files.name}${self.threadId}-`));
    return original.apply(self, args);
  });
  const addPreload = Bun ? addBunPreload : Deno ? addDenoPreload : addNodePreload;
  /** @type {Parameters<typeof hookConstructor>[2]} */
  const construct = (original, [script, options], target) => {
    startInspector();
    onWorker();
    return Reflect.construct(original, addPreload(loaderUrl, script, options), target);
  };
  hookConstructor(workers, 'Worker', construct);
  if (!isNode) hookConstructor(globalThis, 'Worker', construct);
}

/** @typedef {(loaderUrl: string, script: any, options: any) => [unknown, unknown]} AddPreload */

/**
 * A worker inherits `--import`, unless it has its own `execArgv`, or its own `env` and so its own `NODE_OPTIONS`. A
 * worker created with `eval` ignores `--import`.
 * @type {AddPreload}
 */
function addNodePreload(loaderUrl, script, options) {
  if (options?.execArgv) {
    options = { ...options, execArgv: [...options.execArgv, `--import=${loaderUrl}`] };
  } else if (typeof options?.env === 'object' && options.env && !options.eval) {
    const { NODE_OPTIONS } = options.env;
    const added = {
      NODE_OPTIONS: `${NODE_OPTIONS ?? ''} --import=${loaderUrl}`,
      [ORIGINAL_OPTIONS_VARIABLE]: JSON.stringify(NODE_OPTIONS === undefined ? [] : [`${NODE_OPTIONS}`]),
    };
    options = { ...options, env: { ...options.env, ...added } };
  }
  if (options?.eval && typeof script === 'string') {
    const loaderPath = JSON.stringify(getBuiltinModule('node:url').fileURLToPath(loaderUrl));
    const preload = `;process.getBuiltinModule('node:module').createRequire(${loaderPath})(${loaderPath});`;
    script = script.replace(DIRECTIVES, (directives) => directives + preload);
  }
  return [script, options];
}

/** Gives a worker the environment that the application passed. */
function restoreNodeOptions() {
  const { env } = globalThis.process;
  if (env[ORIGINAL_OPTIONS_VARIABLE] === undefined) return;
  const [original] = JSON.parse(env[ORIGINAL_OPTIONS_VARIABLE]);
  delete env[ORIGINAL_OPTIONS_VARIABLE];
  if (original === undefined) delete env.NODE_OPTIONS;
  else env.NODE_OPTIONS = original;
}

/** @type {AddPreload} */
function addBunPreload(loaderUrl, script, options) {
  const loaderPath = getBuiltinModule('node:url').fileURLToPath(loaderUrl);
  return [script, { ...options, preload: [loaderPath, options?.preload ?? []].flat() }];
}

/** @type {AddPreload} Deno has no option for it, so the worker starts with a module that imports both. */
function addDenoPreload(loaderUrl, script, options) {
  if (options?.eval || !URL.canParse(script)) return [script, options];
  const source = [loaderUrl, `${script}`].map((url) => `import ${JSON.stringify(url)};`).join('');
  return [new URL(`data:text/javascript,${encodeURIComponent(source)}`), options];
}

/**
 * Makes workers save through the inspector, because a worker that blocks inside WebAssembly handles no messages.
 * @param {StateFiles} files
 * @param {string} prefix selects the workers whose name starts with it
 * @param {Fields} [ended] how the process ended
 * @param {boolean} willStop the workers will be terminated next, which a worker ignores until it has responded
 */
export function saveWorkers(files, prefix, ended, willStop = true) {
  const unsaved = files.listUnsaved(prefix);
  if (unsaved.length && inspector) {
    const { evaluate, pendingSessions } = inspector;
    for (const workerName of unsaved) {
      evaluate(Number(workerName.split('-').at(-2)), `${THREAD_EXPRESSION}.saveThreadState(${JSON.stringify(ended)})`);
    }
    const deadline = performance.now() + SAVE_TIMEOUT_MS;
    while ((willStop ? pendingSessions.size : files.listUnsaved(prefix).length) && performance.now() < deadline) {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
  }
  for (const workerName of files.listUnsaved(prefix)) {
    printToStderr(`weave: ${workerName.slice(0, -1)} did not save its state, so its counts are missing`);
  }
}

/** Opens an in-process inspector session, with no port. `pendingSessions` holds the workers that have not responded. */
function connectInspector() {
  const session = new (getBuiltinModule('node:inspector').Session)();
  const [sessionIds, pendingSessions] = [new Map(), new Set()];
  session.on('NodeWorker.attachedToWorker', ({ params }) => {
    sessionIds.set(Number(params.workerInfo.title.match(/\d+/)), params.sessionId);
  });
  session.on('NodeWorker.receivedMessageFromWorker', ({ params }) => pendingSessions.delete(params.sessionId));
  session.on('NodeWorker.detachedFromWorker', ({ params }) => {
    pendingSessions.delete(params.sessionId);
    sessionIds.forEach((id, threadId) => id === params.sessionId && sessionIds.delete(threadId));
  });
  session.connect();
  session.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
  /** @type {(threadId: number, expression: string) => void} */
  const evaluate = (threadId, expression) => {
    const sessionId = sessionIds.get(threadId);
    if (!sessionId) return;
    pendingSessions.add(sessionId);
    const message = JSON.stringify({ id: 1, method: 'Runtime.evaluate', params: { expression } });
    session.post('NodeWorker.sendMessageToWorker', { sessionId, message });
  };
  return { evaluate, pendingSessions };
}
