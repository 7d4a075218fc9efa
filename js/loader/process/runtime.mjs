// Which of the three runtimes with Node's API this is, and what the hooks for all of them share.

export const { Bun, Deno } = /** @type {any} */ (globalThis);
export const isNode = !Bun && !Deno;
export const SAVE_TIMEOUT_MS = 10_000;
