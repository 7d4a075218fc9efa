// Creates DOM elements. Text from a report enters the document only as text nodes and titles, never as markup.

/** Browsers cap the height of an element, so a taller list scrolls several pixels of content per scrollbar pixel. */
const MAX_TRACK_HEIGHT = 8e6;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function createElement(tag, className = '', ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * Creates a link to the view of this page at `route`.
 * @param {(string | number)[]} route
 * @param {(Node | string)[]} children
 */
export function createLink(route, ...children) {
  return Object.assign(createElement('a', '', ...children), { href: `#${route.join('/')}` });
}

/**
 * @param {number} fraction From 0 to 1.
 * @param {string} className
 */
export function createBar(fraction, className = '') {
  const filled = createElement('i');
  filled.style.width = `${100 * fraction}%`;
  return createElement('span', `bar ${className}`, filled);
}

/**
 * @param {string} placeholder
 * @param {(query: string) => void} search Receives the query in lower case.
 */
export function createSearchBox(placeholder, search) {
  const input = Object.assign(createElement('input'), { type: 'search', placeholder, ariaLabel: placeholder });
  input.spellcheck = false;
  input.oninput = () => search(input.value.trim().toLowerCase());
  return input;
}

/**
 * Creates a virtual scroller: `content` stays fixed, and `draw` fills it with only the visible rows.
 * @param {HTMLElement} content
 * @param {number} rowHeight
 * @param {number} headerCount The number of rows that do not scroll.
 * @param {(firstRow: number, count: number) => void} draw
 */
export function createScroller(content, rowHeight, headerCount, draw) {
  const track = createElement('div', 'track', content);
  const element = Object.assign(createElement('div', 'scroller', track), { tabIndex: 0 });
  let [rowCount, firstRow] = [0, 0];
  /** @type {?number} */
  let requestedRow = null;
  const redraw = () => {
    // An element loses its scroll position when it is detached from the document.
    if (!element.isConnected) return void (requestedRow ??= firstRow);
    const visibleCount = Math.max(1, Math.floor(element.clientHeight / rowHeight) - headerCount);
    const hiddenCount = Math.max(0, rowCount - visibleCount);
    const range = Math.min(hiddenCount * rowHeight, MAX_TRACK_HEIGHT);
    content.style.height = `${element.clientHeight}px`;
    track.style.height = `${element.clientHeight + range}px`;
    if (requestedRow !== null) element.scrollTop = hiddenCount && (requestedRow / hiddenCount) * range;
    requestedRow = null;
    firstRow = hiddenCount && Math.max(0, Math.min(hiddenCount, Math.round((element.scrollTop / range) * hiddenCount)));
    draw(firstRow, Math.min(visibleCount + 1, rowCount - firstRow));
  };
  element.onscroll = redraw;
  new ResizeObserver(() => requestAnimationFrame(redraw)).observe(element);
  /**
   * @param {number} count The new number of rows.
   * @param {?number} top The row to scroll to.
   */
  const show = (count, top) => {
    [rowCount, requestedRow] = [count, top];
    redraw();
  };
  return { element, show, redraw };
}
