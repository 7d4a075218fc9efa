// Gives each task of JavaScript Promise Integration its own scope words, and runs the trap protocol for it.
//
// A task runs in segments: from the call of a `promising` function, or from a resumption, until it suspends or ends. The
// engine resumes a task in a reaction of the promise that it waits for. Reactions of one promise run consecutively, so
// one that is added just before the engine's starts the segment, and one that is added just after it ends the segment.

import { hookConstructor, hookMethod } from './proxies.mjs';
import { readScopes, writeScopes } from './scopes.mjs';
import { isStackTraceLimitRaised, raiseStackTraceLimit, restoreStackTraceLimit } from './stack-traces.mjs';
import { recordTraps, takeTraps } from './traps.mjs';
import { prepareEntry, unwrap, usageClock, wrapperTargets } from './wrappers.mjs';

/** @import { Domain } from './domains.mjs' */
/** @import { Realm } from './thread.mjs' */
/** @import { SavedScopes, Trap } from './traps.mjs' */

/** @type {Task | undefined} The innermost task that is in a segment. */
let currentTask;

class Task {
  /** @type {Promise<unknown> | undefined} What it waits for. */
  suspension;
  /** @type {SavedScopes | undefined} Its scope words while it is suspended. */
  scopes;
  /** @type {Trap[]} */
  traps = [];
  hasUnlimitedTrace = false;
  /** The depth of `domain` while no other wrapper is live inside the task. */
  depth = 0;
  endSegment = () => {};

  /** @param {Domain} domain */
  constructor(domain) {
    this.domain = domain;
  }

  startSegment() {
    const { domain } = this;
    const [outerTask, outerScopes] = [currentTask, prepareEntry(domain)];
    const { instances } = outerScopes;
    const outermostWords = instances.flatMap(({ outermostScope }) => outermostScope);
    writeScopes(instances, outermostWords);
    if (this.scopes) writeScopes(this.scopes.instances, this.scopes.words);
    const limit = domain.needsStackTrace ? raiseStackTraceLimit(domain.realm.Error) : undefined;
    domain.lastUse = usageClock.instanceCount;
    this.depth = ++domain.depth;
    this.suspension = undefined;
    currentTask = this;

    this.endSegment = () => {
      currentTask = outerTask;
      domain.depth--;
      this.hasUnlimitedTrace = isStackTraceLimitRaised(domain.realm.Error);
      if (limit !== undefined) restoreStackTraceLimit(domain.realm.Error, limit);
      const { suspension } = this;
      if (!suspension) this.traps = takeTraps(domain);
      this.scopes = { instances, words: readScopes(instances) };
      writeScopes(instances, outerScopes.words);
      const endNextSegment = () => this.endSegment();
      suspension?.then(endNextSegment, endNextSegment);
    };
  }

  /** @type {(result: unknown) => unknown} Takes the `result` of a suspending import, and returns it for the engine. */
  suspend(result) {
    const suspension = (this.suspension = this.domain.realm.Promise.resolve(result));
    // An engine that does not suspend for a plain value may reach a later suspension first.
    const resume = () => this.suspension === suspension && this.startSegment();
    suspension.then(resume, resume);
    return typeof (/** @type {any} */ (result)?.then) === 'function' ? suspension : result;
  }
}

/** @type {(promising: Function, domain: Domain) => Function} */
function wrapPromising(promising, domain) {
  const runTask = (/** @type {unknown[]} */ ...args) => {
    const task = new Task(domain);
    task.startSegment();
    let promise;
    try {
      promise = promising(...args);
    } finally {
      task.endSegment();
    }
    if (!domain.needsStackTrace) return promise;
    // The application gets the derived promise, so a rejection that it ignores is still reported as unhandled.
    return promise.catch((/** @type {unknown} */ error) => {
      recordTraps(task.traps, error, task.hasUnlimitedTrace);
      throw error;
    });
  };
  return Object.defineProperties(runTask, { name: { value: promising.name }, length: { value: promising.length } });
}

/** @type {(callee: Function) => Function} */
function wrapSuspending(callee) {
  return (/** @type {unknown[]} */ ...args) => {
    const task = currentTask;
    const result = callee(...args);
    // The engine cannot suspend across the frame of a wrapper.
    return task && task.depth === task.domain.depth ? task.suspend(result) : result;
  };
}

/** @param {Realm} realm */
export function hookJspi({ WebAssembly }) {
  hookMethod(WebAssembly, 'promising', (original, self, args) => {
    const [target, promising] = [wrapperTargets.get(args[0]), Reflect.apply(original, self, args.map(unwrap))];
    return target ? wrapPromising(promising, target.domain) : promising;
  });
  hookConstructor(WebAssembly, 'Suspending', (original, [callee], target) =>
    Reflect.construct(original, [typeof callee === 'function' ? wrapSuspending(callee) : callee], target),
  );
}
