// The entry point: a menu of tables, and the view that the URL selects: `#TABLE/VIEW` or `#TABLE/source/FILE/LINE`.

import { createColumn, createNumberColumn, createTextColumn } from './columns.js';
import { readBlock } from './data.js';
import { createBar, createElement, createLink } from './elements.js';
import { createFlameGraph } from './flame.js';
import { createGrid } from './grid.js';

/** @type {import('./data.js').Contents} */
const contents = readBlock('contents');
/** @type {Record<string, string>} */
const VIEW_TITLES = {
  flame: 'Flame graph',
  coverage: 'Coverage',
  functions: 'By function',
  stacks: 'By stack',
  rows: 'All rows',
  files: 'Source files',
};
/** @type {Record<string, HTMLElement[]>} Cached so that a view keeps its sort order, query and scroll position. */
const viewCache = {};

/**
 * @param {string} id
 * @param {?number} table The index of the table whose annotated source the lines link to.
 */
function renderColumnTable(id, table) {
  /** @type {import('./data.js').ColumnTable} */
  const columnTable = readBlock(id);
  const count = Object.values(columnTable[0]).find(Array.isArray)?.length ?? 0;
  const columns = columnTable.map((data) => createColumn(data, table));
  return createGrid(columns, count, { isSorted: columnTable[0].kind === 'number' });
}

/**
 * Renders source file `file` with the counts of `table`. If its text is missing, only lines with a count get a row.
 * @param {number} table
 * @param {number} file
 * @param {number} focus The line to scroll to.
 */
function renderSource(table, file, focus) {
  /** @type {import('./data.js').Lines} */
  const [parts, files] = readBlock(`${table}-lines`);
  /** @type {?string[]} */
  const text = readBlock(`source-${file}`);
  const countsByLine = new Map((files[file] ?? []).map((counts) => [counts[0], counts]));
  const lines = [...new Set([...(text ?? []).map((_, index) => index + 1), ...countsByLine.keys()])];
  const rows = lines.map((line) => countsByLine.get(line));
  const maxCount = rows.reduce((maximum, counts) => Math.max(maximum, Number(counts?.[1]) || 0), 0);
  const isCoverage = contents.tables[table].reached !== null;

  /** @type {import('./columns.js').Column} */
  const numbers = { ...createNumberColumn('line', lines), render: (row) => [String(lines[row])] };
  const columns = [numbers, createNumberColumn('count', rows.map((counts) => counts?.[1] ?? null))];
  if (parts) {
    const missed = createNumberColumn(parts, rows.map((counts) => (counts?.[3] ? counts[3] - counts[2] : null)));
    columns.push({ ...missed, render: (row) => (rows[row]?.[3] ? [`${rows[row][2]}/${rows[row][3]}`] : []) });
  }
  const code = lines.map((line) => text?.[line - 1] ?? '');
  columns.push(createTextColumn('source', [...code.keys()], code));
  /** @param {number} row */
  const getRowClass = (row) => {
    const [, count, reached, all] = rows[row] ?? [];
    if (count === undefined) return 'code';
    if (isCoverage) return `code ${count === 0 ? 'missed' : reached === all ? 'reached' : 'partly'}`;
    return Number(count) > 0 ? `code heat${Math.ceil(4 * Math.sqrt(Number(count) / maxCount))}` : 'code';
  };

  const [toolbar, listing] = createGrid(columns, lines.length, { focus: lines.indexOf(focus), getRowClass });
  const legend = isCoverage ? ['reached', 'partly', 'missed'] : [];
  toolbar.append(...legend.map((status) => createElement('span', `key ${status}`, status)));
  const notes = text ? [] : [createElement('p', 'note', contents.missingSourceNote)];
  return [createElement('h3', 'path', readBlock('paths')[file] ?? ''), ...notes, toolbar, listing];
}

/**
 * @param {number} id
 * @param {string[]} route
 */
function renderTable(id, [requested, file, line]) {
  const table = contents.tables[id];
  const hasSource = document.getElementById(`${id}-lines`) !== null;
  const isAvailable = table.views.includes(requested) || (requested === 'source' && hasSource);
  const view = isAvailable ? requested : table.views[0];
  const tabs = table.views.map((tab) =>
    Object.assign(createLink([id, tab], VIEW_TITLES[tab]), { ariaCurrent: String(tab === view) }),
  );
  const heading = createElement('h2', '', table.name, createElement('small', '', table.summary));
  const head = [heading, createElement('nav', 'tabs', ...tabs)];
  if (view === 'source') return [...head, ...renderSource(id, Number(file), Number(line))];
  const name = `${id}-${view}`;
  viewCache[name] ??=
    view === 'flame' ? createFlameGraph(readBlock(name), table.unit) : renderColumnTable(name, hasSource ? id : null);
  return [...head, ...viewCache[name]];
}

function renderRun() {
  const ended = contents.ended ? `The run ${contents.ended}.` : 'Saved state does not say how the run ended.';
  const values = contents.scalars.flatMap(([name, value]) => [
    createElement('dt', '', name),
    createElement('dd', '', value),
  ]);
  const trace = contents.trace.length > 0 ? [createElement('pre', '', contents.trace.join('\n'))] : [];
  const body = createElement('div', 'run', createElement('p', '', ended), ...trace, createElement('dl', '', ...values));
  return [createElement('h2', '', 'Run'), body];
}

function renderAdvice() {
  const subtitle = 'shadows that matched, those that analysis left, and those that keep a test at run time';
  const heading = createElement('h2', '', 'What was woven', createElement('small', '', subtitle));
  return [heading, ...renderColumnTable('advice', null)];
}

const runStatus = createElement('small', contents.failed ? 'failed' : '', contents.ended ?? 'saved state');
const menu = [
  createLink(['run'], createElement('b', '', 'Run'), runStatus),
  ...contents.tables.map(({ name, summary, reached }, id) => {
    const covered = reached ? [createBar(reached[0] / reached[1], 'covered')] : [];
    return createLink([id], createElement('b', '', name), createElement('small', '', summary), ...covered);
  }),
  createLink(['woven'], createElement('b', '', 'What was woven')),
];
const main = createElement('main');

function navigate() {
  const startsWithRun = contents.scalars.length > 0 || contents.trace.length > 0 || contents.tables.length === 0;
  const [requested, ...route] = location.hash.slice(1).split('/');
  const page = menu.some((item) => item.hash === `#${requested}`) ? requested : startsWithRun ? 'run' : '0';
  menu.forEach((item) => (item.ariaCurrent = String(item.hash === `#${page}`)));
  const view = page === 'run' ? renderRun() : page === 'woven' ? renderAdvice() : renderTable(Number(page), route);
  const notes = [...contents.omissions, ...(contents.hint ? [contents.hint] : [])];
  main.replaceChildren(...view, ...notes.map((note) => createElement('p', 'note hint', note)));
}

const title = createElement('h1', '', createElement('small', '', 'weave report'), contents.title);
document.body.append(createElement('nav', 'menu', title, ...menu), main);
addEventListener('hashchange', navigate);
navigate();
