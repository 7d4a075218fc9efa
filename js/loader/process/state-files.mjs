// The files of one thread in the state directory.
//
// A thread creates NAME.unsaved with its first woven instance, and replaces it with NAME.state when it exits. A thread
// that could not save therefore leaves a marker file. The NAME of a worker starts with that of its parent.

import { exit } from '../state.mjs';
import { getBuiltinModule, runOrWarn, thread } from '../thread.mjs';
import { encodeThreadState } from '../tracking.mjs';

/** @import { Fields } from '../thread.mjs' */

export class StateFiles {
  #fs = getBuiltinModule('node:fs');
  #saveCount = 0;

  constructor() {
    const { process } = globalThis;
    const workers = getBuiltinModule('node:worker_threads');
    const parent = /** @type {Fields} */ (workers.getEnvironmentData('weave')) ?? {
      directory: getBuiltinModule('node:path').resolve(process.env.WEAVE_STATE || 'weave-state'),
      name: `${process.pid}-${Math.floor(performance.timeOrigin * 1000).toString(36)}-`,
    };
    /** @type {string} */
    this.directory = parent.directory;
    /** NAME, and a hyphen. */
    this.name = `${parent.name}${workers.threadId}-`;
    workers.setEnvironmentData('weave', { directory: this.directory, name: this.name });
  }

  /** @param {string} extension */
  #getPath(extension) {
    return getBuiltinModule('node:path').join(this.directory, `${this.name.slice(0, -1)}.${extension}`);
  }

  createMarker() {
    runOrWarn('save state', () => {
      this.#fs.mkdirSync(this.directory, { recursive: true });
      this.#fs.writeFileSync(this.#getPath('unsaved'), '');
    });
  }

  /** @param {string} prefix Returns the names of the other threads that start with it and have not saved. */
  listUnsaved(prefix) {
    return (this.#fs.existsSync(this.directory) ? this.#fs.readdirSync(this.directory) : [])
      .map((fileName) => fileName.replace(/\.unsaved$/, '-'))
      .filter((name) => name.endsWith('-') && name.startsWith(prefix) && name !== this.name);
  }

  /** @param {Fields} [ended] how the process ended */
  save(ended) {
    if (!thread.watched.length) return;
    const fs = this.#fs;
    // The path is unique, because a request from the main thread can interrupt a worker that is already saving.
    const partialPath = this.#getPath(`${this.#saveCount++}.part`);
    for (const tracked of thread.watched) runOrWarn('run the advice on exit()', () => exit(tracked));
    runOrWarn('save state', () => {
      const descriptor = fs.openSync(partialPath, 'w');
      try {
        for (const record of encodeThreadState(ended)) if (record.length) fs.appendFileSync(descriptor, record);
      } finally {
        fs.closeSync(descriptor);
      }
      fs.renameSync(partialPath, this.#getPath('state'));
      fs.rmSync(this.#getPath('unsaved'), { force: true });
    });
  }
}
