// Preloaded into Node. Fixes the date and random numbers, which seed hash tables, so that runs can be compared.

import crypto from 'node:crypto';

let seed = 1;
Math.random = () => (seed = (seed * 48271) % 0x7fffffff) / 0x7fffffff;

Date.now = () => Date.UTC(2000, 0);

crypto.randomFillSync = globalThis.crypto.getRandomValues = (view) => {
  const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
  bytes.set(bytes.map(() => 256 * Math.random()));
  return view;
};
