// Defines how each kind of column is rendered, sorted and filtered.

import { createMatcher, formatNumber, formatPercent, readBlock, strings } from './data.js';
import { createBar, createElement, createLink } from './elements.js';

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} width The size of a CSS grid track.
 * @property {boolean} [isNumeric] The column is right-aligned, and sorts in descending order first.
 * @property {(row: number) => (Node | string)[]} render
 * @property {() => (a: number, b: number) => number} createComparator
 * @property {(query: string) => (row: number) => boolean} createFilter
 */

/** A cell shows the innermost frames of a stack, or the start of a string. An ellipsis replaces the rest. */
const MAX_CELL_FRAMES = 200;
const MAX_CELL_CHARACTERS = 5000;
const TEXT_COLUMN_WIDTH = 'minmax(16ch, 3fr)';

/** @param {string} text */
const createAnnotation = (text) => createElement('span', 'aside', text);
/** @param {string} text */
export const truncateText = (text) =>
  text.length > MAX_CELL_CHARACTERS ? `${text.slice(0, MAX_CELL_CHARACTERS)}…` : text;
/** @param {string} path */
const getFileName = (path) => path.slice(Math.max(path.lastIndexOf('/'), path.lastIndexOf('\\')) + 1);

/**
 * Returns a comparator of rows by `pool[ids[row]]`. It ranks the distinct strings once, and then compares ranks.
 * @param {number[]} ids
 * @param {string[]} pool
 * @returns {(a: number, b: number) => number}
 */
export function createTextComparator(ids, pool = strings) {
  const { compare } = new Intl.Collator('en', { numeric: true });
  const ranks = new Uint32Array(pool.length);
  [...new Set(ids)].sort((a, b) => compare(pool[a], pool[b])).forEach((id, rank) => (ranks[id] = rank));
  return (a, b) => ranks[ids[a]] - ranks[ids[b]];
}

/**
 * @param {string} title
 * @param {(import('./data.js').JsNumber | null)[]} values Null is an empty cell.
 * @param {?number} total If given, each cell also shows its percentage of `total`.
 * @returns {Column}
 */
export function createNumberColumn(title, values, total = null) {
  let maxLength = 0;
  for (const value of values) maxLength = Math.max(maxLength, String(value).length);
  const digits = Math.ceil((maxLength * 4) / 3);
  return {
    title,
    width: `${Math.max(Math.min(title.length, 24) + 2, digits + (total ? 18 : 0)) + 3}ch`,
    isNumeric: true,
    render(row) {
      const value = values[row];
      if (value === null) return [];
      if (!total) return [formatNumber(value)];
      const percent = createElement('span', 'share', formatPercent(Number(value), total));
      return [formatNumber(value), percent, createBar(Number(value) / total)];
    },
    createComparator() {
      const keys = new Float64Array(values.length);
      values.forEach((value, row) => (keys[row] = value === null || value === 'NaN' ? -Infinity : Number(value)));
      // Distinct integers above 2^53 can round to the same `Number`.
      const toBigInt = (/** @type {number} */ row) => BigInt(values[row] ?? 0);
      const isRounded = (/** @type {number} */ row) => typeof values[row] === 'string' && Number.isFinite(keys[row]);
      return (a, b) => keys[a] - keys[b] || (isRounded(a) ? Number(toBigInt(a) - toBigInt(b)) : 0);
    },
    createFilter(query) {
      const digits = query.replaceAll(',', '');
      return /^-?[\d.]+$/.test(digits) ? (row) => String(values[row]) === digits : () => false;
    },
  };
}

/**
 * @param {string} title
 * @param {number[]} ids
 * @param {string[]} pool
 * @returns {Column}
 */
export function createTextColumn(title, ids, pool = strings) {
  return {
    title,
    width: TEXT_COLUMN_WIDTH,
    render: (row) => [truncateText(pool[ids[row]])],
    createComparator: () => createTextComparator(ids, pool),
    createFilter(query) {
      const matches = createMatcher(query, pool);
      return (row) => matches(ids[row]);
    },
  };
}

/**
 * Appends a suffix to each cell of a text column, as in `name@0x1f` and `file.c:12`.
 * @param {Column} column
 * @param {string} separator
 * @param {(row: number) => string} suffix Returns a string that starts with `separator`, or is empty.
 * @param {(a: number, b: number) => number} compareSuffixes Orders rows with the same text.
 * @returns {Column}
 */
function addSuffix(column, separator, suffix, compareSuffixes) {
  return {
    ...column,
    render(row) {
      const text = createElement('span', '', ...column.render(row));
      return [createElement('span', 'suffixed', text, createAnnotation(suffix(row)))];
    },
    createComparator() {
      const compareTexts = column.createComparator();
      return (a, b) => compareTexts(a, b) || compareSuffixes(a, b);
    },
    createFilter(query) {
      const suffixIndex = query.startsWith('0x') ? 0 : query.lastIndexOf(separator);
      const matchesText = column.createFilter(query);
      if (suffixIndex < 0) return matchesText;
      const matchesPrefix = column.createFilter(query.slice(0, suffixIndex));
      return (row) => matchesText(row) || (matchesPrefix(row) && suffix(row).includes(query.slice(suffixIndex)));
    },
  };
}

/**
 * The innermost function comes first, so that a narrow cell still shows it.
 * @param {string} title
 * @param {number[]} stacks
 * @returns {Column}
 */
function createStackColumn(title, stacks) {
  /** @type {[number[], number[]]} */
  const [parents, names] = readBlock('stacks');
  return {
    title,
    width: TEXT_COLUMN_WIDTH,
    render(row) {
      let [callers, node] = ['', parents[stacks[row]]];
      for (let frameCount = 1; node && frameCount < MAX_CELL_FRAMES; frameCount++, node = parents[node]) {
        callers += ` ← ${strings[names[node]]}`;
      }
      const callerText = truncateText(callers + (node ? ' ← …' : ''));
      return [truncateText(strings[names[stacks[row]]]), createAnnotation(callerText)];
    },
    createComparator: () => createTextComparator(stacks.map((stack) => names[stack])),
    createFilter(query) {
      const [matches, found] = [createMatcher(query), new Uint8Array(parents.length)];
      for (let node = 1; node < found.length; node++) {
        found[node] = found[parents[node]] || Number(matches(names[node]));
      }
      return (row) => (stacks[row] ? found[stacks[row]] > 0 : matches(names[0]));
    },
  };
}

/**
 * @param {import('./data.js').ColumnTable[number]} data
 * @param {?number} table The index of the table whose annotated source a line links to, or null for no links.
 * @returns {Column}
 */
export function createColumn(data, table) {
  /** @type {(file: number, line: number, text: string) => Node | string} */
  const linkToSource = (file, line, text) =>
    table === null ? text : createLink([table, 'source', file, line], text);
  switch (data.kind) {
    case 'number':
      return createNumberColumn(data.title, data.values, data.total);
    case 'text':
      return createTextColumn(data.title, data.texts);
    case 'stack':
      return createStackColumn(data.title, data.stacks);
    case 'reached': {
      const { reached, all } = data;
      const fractions = reached.map((count, row) => count / all[row]);
      /** @type {Column['render']} */
      const render = (row) => [
        `${formatNumber(reached[row])}/${formatNumber(all[row])}`,
        createElement('span', 'share', formatPercent(reached[row], all[row])),
        createBar(fractions[row], 'covered'),
      ];
      const width = `${2 * formatNumber(all.reduce((a, b) => Math.max(a, b), 0)).length + 22}ch`;
      return { ...createNumberColumn(data.title, fractions), width, render, createFilter: () => () => false };
    }
    case 'shadow': {
      const { offsets, successors } = data;
      const formatSuccessor = (/** @type {number} */ row) => (successors[row] < 0 ? '' : `/${successors[row]}`);
      /** @type {(row: number) => string} */
      const suffix = (row) => (offsets[row] ? `@0x${offsets[row].toString(16)}${formatSuccessor(row)}` : '');
      /** @type {(a: number, b: number) => number} */
      const compareSuffixes = (a, b) => offsets[a] - offsets[b] || successors[a] - successors[b];
      return addSuffix(createTextColumn(data.title, data.texts), '@', suffix, compareSuffixes);
    }
    case 'line': {
      const { files, lines } = data;
      /** @type {string[]} */
      const paths = [...readBlock('paths'), ''];
      const ids = files.map((file, row) => (lines[row] && file < paths.length ? file : paths.length - 1));
      const suffix = (/** @type {number} */ row) => (lines[row] ? `:${lines[row]}` : '');
      return {
        ...addSuffix(createTextColumn(data.title, ids, paths), ':', suffix, (a, b) => lines[a] - lines[b]),
        width: 'minmax(12ch, 1.5fr)',
        render: (row) =>
          lines[row] ? [linkToSource(files[row], lines[row], getFileName(paths[ids[row]]) + suffix(row))] : [],
      };
    }
    case 'file': {
      const { texts, files, lines } = data;
      /** @type {Column['render']} */
      const render = (row) => {
        const [path, name] = [strings[texts[row]], getFileName(strings[texts[row]])];
        const directory = createAnnotation(`  ${path.slice(0, path.length - name.length)}`);
        return lines[row] ? [linkToSource(files[row], lines[row], name), directory] : [truncateText(path)];
      };
      return { ...createTextColumn(data.title, texts), render };
    }
  }
}
