// A flame graph on a canvas, callers above callees. A click zooms to a frame, and a query highlights names.

import { truncateText } from './columns.js';
import { createMatcher, formatNumber, formatPercent, strings } from './data.js';
import { createElement, createScroller, createSearchBox } from './elements.js';

const FLAME_ROW_HEIGHT = 20;
const LABEL_COLOUR = '#14171c';
const darkScheme = matchMedia('(prefers-color-scheme: dark)');

/**
 * @param {import('./data.js').Flame} flame
 * @param {?string} unit
 * @returns {HTMLElement[]} A toolbar, the graph and its tooltip.
 */
export function createFlameGraph({ names, hues, depths, starts, widths, selfCosts, totals }, unit) {
  if (names.length === 0) return [createElement('p', 'note', 'There is nothing to draw: no row is above zero.')];
  let [zoomed, top, query] = [0, 0, ''];
  let matches = createMatcher(query);
  /** The zoomed frame with its callers and callees. */
  let frames = [0];

  const canvas = Object.assign(createElement('canvas', 'flame'), { role: 'img', ariaLabel: 'Flame graph' });
  const tooltip = Object.assign(createElement('div', 'tooltip'), { hidden: true });
  const status = Object.assign(createElement('span', 'status'), { role: 'status' });
  const reset = Object.assign(createElement('button', '', 'Reset zoom'), { onclick: () => zoom(0) });
  const view = createScroller(canvas, FLAME_ROW_HEIGHT, 0, draw);

  /**
   * Returns the left edge and the width of `frame`, as fractions of the canvas width.
   * @param {number} frame
   */
  function getExtent(frame) {
    if (frame <= zoomed) return [0, 1];
    return [(starts[frame] - starts[zoomed]) / widths[zoomed], widths[frame] / widths[zoomed]];
  }

  /** @param {number} frame */
  const isMatch = (frame) => query !== '' && frame > 0 && matches(names[frame]);

  /**
   * Returns the fill colour and the label colour of `frame`.
   * @param {number} frame
   */
  function getColours(frame) {
    if (isMatch(frame)) return ['#c49bff', LABEL_COLOUR];
    const isDimmed = query || frame < zoomed || frame === 0;
    if (isDimmed) return darkScheme.matches ? ['#353c46', '#e3e7ec'] : ['#dfe3e8', LABEL_COLOUR];
    return [`hsl(${hues[frame]} ${darkScheme.matches ? '68% 61%' : '88% 72%'})`, LABEL_COLOUR];
  }

  /**
   * @param {number} first
   * @param {number} count
   */
  function draw(first, count) {
    top = first;
    const { clientWidth, clientHeight } = canvas;
    [canvas.width, canvas.height] = [clientWidth * devicePixelRatio, clientHeight * devicePixelRatio];
    const context = canvas.getContext('2d');
    if (!context) return;
    context.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    context.font = `${style.fontSize} ${style.fontFamily}`;
    const characterWidth = context.measureText('m').width;
    // Only one of the frames that share a pixel is drawn. A frame that matches the query has priority.
    const painted = new Uint8Array(count * (clientWidth + 1));
    for (const frame of frames) {
      const row = depths[frame] - first;
      if (row < 0 || row >= count) continue;
      const [left, fraction] = getExtent(frame);
      const [x, y, width] = [left * clientWidth, row * FLAME_ROW_HEIGHT, fraction * clientWidth];
      if (width < 2) {
        const [pixel, rank] = [row * (clientWidth + 1) + Math.floor(x), isMatch(frame) ? 2 : 1];
        if (painted[pixel] >= rank) continue;
        painted[pixel] = rank;
      }
      const [fill, labelColour] = getColours(frame);
      context.fillStyle = fill;
      context.fillRect(width < 2 ? Math.floor(x) : x, y, Math.max(1, width - 1), FLAME_ROW_HEIGHT - 1);
      const name = strings[names[frame]];
      const maxLength = Math.floor((width - 8) / characterWidth);
      if (maxLength < 3) continue;
      context.fillStyle = labelColour;
      // The end of a qualified name is what distinguishes it, so truncate its start.
      const truncated = name.includes('::') ? `…${name.slice(1 - maxLength)}` : `${name.slice(0, maxLength - 1)}…`;
      context.fillText(name.length > maxLength ? truncated : name, x + 4, y + 14, width - 8);
    }
  }

  /** @param {number} frame */
  function zoom(frame) {
    [zoomed, frames] = [frame, []];
    for (let index = frame, depth = depths[frame]; index >= 0; index--) {
      if (depths[index] === depth) depth = depths[frame] - frames.push(index);
    }
    for (let index = frame + 1; depths[index] > depths[frame]; index++) frames.push(index);
    reset.disabled = frame === 0;
    tooltip.hidden = true;
    updateStatus();
    view.show(frames.reduce((rows, index) => Math.max(rows, depths[index] + 1), 0), frame === 0 ? 0 : null);
  }

  function updateStatus() {
    let matchedWidth = 0;
    // A match inside a matching frame is not counted again.
    for (let index = 0, matchDepth = Infinity; query && index < names.length; index++) {
      if (depths[index] > matchDepth) continue;
      matchDepth = isMatch(index) ? depths[index] : Infinity;
      if (isMatch(index)) matchedWidth += widths[index];
    }
    const parts = [
      query && `Found in ${formatPercent(matchedWidth, widths[0])} of all`,
      zoomed && `Zoomed to ${truncateText(strings[names[zoomed]])}, ${formatPercent(widths[zoomed], widths[0])} of all`,
    ];
    status.textContent = parts.filter(Boolean).join(' · ') || 'Click a frame to zoom';
  }

  /** @param {MouseEvent} event */
  function findFrame({ offsetX, offsetY }) {
    const [depth, x] = [top + Math.floor(offsetY / FLAME_ROW_HEIGHT), offsetX / canvas.clientWidth];
    return frames.find((frame) => {
      if (depths[frame] !== depth) return false;
      const [left, width] = getExtent(frame);
      return left <= x && x < left + width;
    });
  }

  canvas.onclick = (event) => {
    const frame = findFrame(event);
    if (frame !== undefined) zoom(frame);
  };
  canvas.onmouseleave = () => (tooltip.hidden = true);
  canvas.onmousemove = (event) => {
    const frame = findFrame(event);
    tooltip.hidden = frame === undefined;
    canvas.style.cursor = frame === undefined ? '' : 'pointer';
    if (frame === undefined) return;
    const unitSuffix = unit ? ` ${unit}` : '';
    /** @type {(label: string, value: import('./data.js').JsNumber) => HTMLElement} */
    const renderCost = (label, value) => {
      const percent = formatPercent(Number(value), widths[0]);
      return createElement('div', '', `${label} ${formatNumber(value)}${unitSuffix} (${percent})`);
    };
    const name = createElement('b', '', truncateText(strings[names[frame]]));
    tooltip.replaceChildren(name, renderCost('total', totals[frame]), renderCost('self ', selfCosts[frame]));
    tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8))}px`;
    const below = event.clientY + 16;
    tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : below - 24 - tooltip.offsetHeight}px`;
  };
  view.element.onkeydown = (event) => void (event.key === 'Escape' && zoom(0));
  darkScheme.addEventListener('change', view.redraw);
  const search = createSearchBox('Highlight functions', (text) => {
    [query, matches] = [text, createMatcher(text)];
    updateStatus();
    view.redraw();
  });
  zoom(0);
  return [createElement('div', 'toolbar', search, reset, status), view.element, tooltip];
}
