// Saves and restores scope words: the stack node, depth and `cflow` state that belong to the current call stack.

/** @import { Domain } from './domains.mjs' */

/** @type {(instances: Domain[]) => number[]} Returns the scope words of all `instances`, concatenated. */
export function readScopes(instances) {
  const words = [];
  for (let instanceIndex = 0; instanceIndex < instances.length; instanceIndex++) {
    const { readScopeWord, outermostScope } = instances[instanceIndex];
    if (!readScopeWord) continue;
    for (let index = 1; index <= outermostScope.length; index++) words.push(readScopeWord(index));
  }
  return words;
}

/** @type {(instances: Domain[], words: number[]) => void} */
export function writeScopes(instances, words) {
  let wordIndex = 0;
  for (const { exports, outermostScope } of instances) {
    for (let index = 1; index <= outermostScope.length; index++) exports['weave:set_scope'](index, words[wordIndex++]);
  }
}
