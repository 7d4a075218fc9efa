// Reads the JSON blocks that `html/` writes into the page, and formats their numbers.

/**
 * @typedef {number | string} JsNumber A string if the number would be rounded, or is not finite.
 * @typedef {{ name: string, unit: ?string, summary: string, reached: ?[number, number], views: string[] }} Table
 * @typedef {{ title: string, ended: ?string, failed: boolean, trace: string[], hint: ?string, omissions: string[],
 *   scalars: [string, string][], tables: Table[], missingSourceNote: string }} Contents
 * @typedef {{ kind: 'number', values: JsNumber[], total: ?number }
 *   | { kind: 'reached', reached: number[], all: number[] }
 *   | { kind: 'text', texts: number[] }
 *   | { kind: 'shadow', texts: number[], offsets: number[], successors: number[] }
 *   | { kind: 'stack', stacks: number[] }
 *   | { kind: 'line', files: number[], lines: number[] }
 *   | { kind: 'file', texts: number[], files: number[], lines: number[] }} Cells
 * @typedef {(Cells & { title: string })[]} ColumnTable
 * @typedef {{ names: number[], hues: number[], depths: number[], starts: number[], widths: number[],
 *   selfCosts: JsNumber[], totals: JsNumber[] }} Flame The frames, in depth-first order.
 * @typedef {[line: number, count: JsNumber, reached: number, parts: number]} LineCounts
 * @typedef {[parts: ?string, files: Record<number, LineCounts[]>]} Lines
 */

/** @type {Map<string, unknown>} */
const parsedBlocks = new Map();

/**
 * Returns the parsed block with `id`, or null if the page has no such block.
 * @param {string} id
 * @returns {any}
 */
export function readBlock(id) {
  if (!parsedBlocks.has(id)) parsedBlocks.set(id, JSON.parse(document.getElementById(id)?.textContent ?? 'null'));
  return parsedBlocks.get(id);
}

/** @type {string[]} */
export const strings = readBlock('strings');

/**
 * Formats an integer with thousands separators. A number that is too large to be exact gets an exponent.
 * @param {JsNumber} value
 */
export function formatNumber(value) {
  if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) return value.toExponential();
  const text = String(value);
  return /^-?\d+$/.test(text) ? text.replace(/\B(?=(\d{3})+$)/g, ',') : text;
}

/**
 * Formats `part / total`. The result is 100.0% only if `part` reaches `total`.
 * @param {number} part
 * @param {number} total
 */
export function formatPercent(part, total) {
  return `${Math.min((100 * part) / total, part < total ? 99.9 : Infinity).toFixed(1)}%`;
}

/**
 * Returns a predicate that tests whether `pool[id]` contains the lower-case `query`. Results are cached by `id`.
 * @param {string} query
 * @param {string[]} pool
 * @returns {(id: number) => boolean}
 */
export function createMatcher(query, pool = strings) {
  const cache = new Int8Array(pool.length);
  return (id) => (cache[id] ||= pool[id].toLowerCase().includes(query) ? 1 : -1) > 0;
}
