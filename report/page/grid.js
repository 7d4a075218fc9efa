// A table that sorts by any column and filters by a query. Only the rows in view are in the document.

import { formatNumber } from './data.js';
import { createElement, createScroller, createSearchBox } from './elements.js';

/** In pixels. It must equal the height of `.row` in the style sheet. */
const GRID_ROW_HEIGHT = 24;
/** The number of rows shown above the target of a link. */
const CONTEXT_ROW_COUNT = 5;

/**
 * @param {import('./columns.js').Column[]} columns
 * @param {number} rowCount
 * @param {object} options
 * @param {boolean} [options.isSorted] The rows are already sorted by the first column, in descending order.
 * @param {number} [options.focus] The row to scroll to and mark.
 * @param {(row: number) => string} [options.getRowClass]
 * @returns {HTMLElement[]} A toolbar and the table.
 */
export function createGrid(columns, rowCount, { isSorted = false, focus = -1, getRowClass = () => '' } = {}) {
  const sorted = new Uint32Array(rowCount).map((_, row) => row);
  let [matchingRows, query] = [sorted, ''];
  let [sortColumn, isDescending] = [isSorted ? 0 : -1, true];

  const headers = columns.map((column, columnIndex) => {
    const button = Object.assign(createElement('button', '', column.title), { onclick: () => sort(columnIndex) });
    return Object.assign(createElement('div', column.isNumeric ? 'number' : '', button), { role: 'columnheader' });
  });
  const body = createElement('div', 'rows');
  const headerRow = Object.assign(createElement('div', 'row headings', ...headers), { role: 'row' });
  const table = createElement('div', 'grid', headerRow, body);
  table.role = 'table';
  table.style.setProperty('--columns', columns.map((column) => column.width).join(' '));
  const status = Object.assign(createElement('span', 'status'), { role: 'status' });
  const view = createScroller(table, GRID_ROW_HEIGHT, 1, (first, count) => {
    body.replaceChildren(...Array.from(matchingRows.subarray(first, first + count), renderRow));
  });

  /** @param {number} row */
  function renderRow(row) {
    const cells = columns.map((column) => {
      const cell = createElement('div', column.isNumeric ? 'number' : '', ...column.render(row));
      return Object.assign(cell, { role: 'cell', title: column.isNumeric ? '' : cell.textContent });
    });
    const className = `row ${getRowClass(row)} ${row === focus ? 'focus' : ''}`;
    return Object.assign(createElement('div', className, ...cells), { role: 'row' });
  }

  /** @param {number} columnIndex */
  function sort(columnIndex) {
    isDescending = columnIndex === sortColumn ? !isDescending : Boolean(columns[columnIndex].isNumeric);
    sortColumn = columnIndex;
    const [compare, sign] = [columns[columnIndex].createComparator(), isDescending ? -1 : 1];
    // `Array.sort` is fast on input with long sorted runs, and `TypedArray.sort` is not.
    sorted.set(Array.from(sorted).sort((a, b) => sign * compare(a, b)));
    update(0);
  }

  /** @param {number} top */
  function update(top) {
    const filters = query ? columns.map((column) => column.createFilter(query)) : [];
    matchingRows = query ? sorted.filter((row) => filters.some((filter) => filter(row))) : sorted;
    const matchCount = query ? `${formatNumber(matchingRows.length)} of ` : '';
    status.textContent = `${matchCount}${formatNumber(rowCount)} row${rowCount === 1 ? '' : 's'}`;
    const direction = isDescending ? 'descending' : 'ascending';
    headers.forEach((header, columnIndex) => (header.ariaSort = columnIndex === sortColumn ? direction : null));
    view.show(matchingRows.length, top);
  }

  update(Math.max(0, focus - CONTEXT_ROW_COUNT));
  const search = createSearchBox('Search', (text) => {
    query = text;
    update(0);
  });
  return [createElement('div', 'toolbar', search, status), view.element];
}
