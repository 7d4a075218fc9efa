// node reports.mjs SCENARIO: interacts with the reports that `browser.rs` wrote to the current directory.

import assert from 'node:assert/strict';
import { pathToFileURL } from 'node:url';
import { withTab } from './chromium.mjs';

/** @typedef {import('./chromium.mjs').Tab} Tab */

/** @type {string[]} */
const opened = [];

/** @type {(tab: Tab, file: string) => Promise<void>} */
async function open(tab, file) {
  const start = performance.now();
  opened.push(pathToFileURL(file).href);
  await tab.open(pathToFileURL(file).href);
  console.log(`${file} opened in ${Math.round(performance.now() - start)} ms`);
}

/** @type {(tab: Tab, number: number) => Promise<string[]>} */
const column = (tab, number) => tab.texts(`.rows .row > :nth-child(${number})`);
/** @type {(tab: Tab, text: string) => Promise<void>} */
const sortBy = (tab, text) => tab.click('.headings button', { text });
/** @type {(tab: Tab, text: string) => Promise<void>} */
const follow = (tab, text) => tab.click('a', { text });
/** @type {(tab: Tab) => Promise<string>} */
const status = async (tab) => (await tab.texts('.status'))[0];
/** @type {(depth: number) => { offset: [number, number] }} The leftmost frame. */
const frame = (depth) => ({ offset: [20, 20 * depth + 10] });
/** @type {(tab: Tab) => Promise<string>} */
const picture = (tab) => tab.call(() => document.querySelector('canvas')?.toDataURL() ?? '');

/** @type {Record<string, (tab: Tab) => Promise<void>>} */
const scenarios = {
  async profile(tab) {
    await open(tab, 'r.html');
    const whole = await picture(tab);
    await tab.hover('canvas', frame(2));
    assert.deepEqual(await tab.texts('.tooltip b'), ['parse']);
    await tab.click('canvas', frame(2));
    assert.match(await status(tab), /^Zoomed to parse/);
    assert.notEqual(await picture(tab), whole);
    await tab.click('button', { text: 'Reset' });
    assert.equal(await picture(tab), whole);
    // `main` has all the others within it, and `malloc` must not count again.
    await tab.type('input', 'MA');
    assert.equal(await status(tab), 'Found in 100.0% of all');
    const highlighted = await picture(tab);
    assert.notEqual(highlighted, whole);
    await tab.prefer('dark');
    assert.notEqual(await picture(tab), highlighted);

    await follow(tab, 'By stack');
    await tab.type('input', 'render');
    await sortBy(tab, 'stack');
    assert.deepEqual((await column(tab, 3)).slice(-2), ['malloc ← render ← main', 'render ← main']);

    await follow(tab, 'count.calls');
    assert.deepEqual(await tab.texts('.share'), ['36.4%', '36.4%', '9.1%', '9.1%', '9.1%']);
    await sortBy(tab, 'function');
    assert.deepEqual(await column(tab, 2), ['free', 'main', 'malloc', 'parse', 'render']);
    await sortBy(tab, 'function');
    await tab.type('input', 'ma');
    assert.deepEqual(await column(tab, 2), ['malloc', 'main']);
    assert.equal(await status(tab), '2 of 5 rows');

    await follow(tab, 'What was woven');
    assert.deepEqual(await column(tab, 1), ['profile: before', 'profile: before', 'count: before']);
  },

  async specialNames(tab) {
    await open(tab, 'r.html');
    assert.deepEqual(await tab.texts('dd'), ['18,446,744,073,709,551,615 <img src=x>']);
    const scripts = (await tab.texts('script')).length;
    for (const table of await tab.texts('.menu a')) {
      await follow(tab, table);
      for (const view of await tab.texts('.tabs a')) {
        await follow(tab, view);
        assert.deepEqual(await tab.texts('img, main script, .row b'), []);
      }
    }
    await follow(tab, 'values.near');
    await sortBy(tab, '</script><b>');
    assert.deepEqual(await column(tab, 2), ['4', '1', '2', '3']);
    assert.match((await column(tab, 1))[2], /^9,007,199,254,740,993/);
    await follow(tab, 'coverage.functions');
    await follow(tab, 'All rows');
    const names = await column(tab, 2);
    for (const name of ["</script><script>document.title='ran'</script>", '<!--<script>', '\\u{1b}[31mred\\u{0}']) {
      assert.ok(names.includes(name), `${name} is not among ${names}`);
    }
    assert.equal((await tab.texts('script')).length, scripts);
    assert.equal(await tab.call(() => document.title), 'a&b.wat - weave');

    await open(tab, 'r.svg');
    assert.deepEqual(await tab.texts('parsererror, script, img'), []);
    assert.ok((await tab.texts('g title')).some((title) => title.startsWith('=1+1 &amp; ]]>: ')));
  },

  async source(tab) {
    await open(tab, 'r.html');
    assert.deepEqual(await column(tab, 4), ['5, 12']);
    await follow(tab, 'program.c');
    assert.deepEqual(await tab.texts('.row.missed > :first-child'), ['5', '12']);
    assert.deepEqual(await tab.texts('.row.partly > *'), ['11', '1', '1/2', '  if (rounds > 100)']);
    const [counts, text] = [await column(tab, 2), await column(tab, 4)];
    assert.deepEqual([counts[1], text[1]], ['3', '    return n * n;']);
    assert.ok(text[4].endsWith("</script><script>document.title = 'ran'</script><!--"));

    await open(tab, 'bare.html');
    await follow(tab, 'program.c');
    assert.match((await tab.texts('.note'))[0], /--source-dir/);
    assert.deepEqual(await tab.texts('.row.missed > :first-child'), ['5', '12']);
  },

  async large(tab) {
    for (const file of ['r.html', 'deep.html']) {
      await open(tab, file);
      await follow(tab, 'By function');
      assert.equal(await status(tab), '100,000 rows');
      const first = await column(tab, 3);
      assert.ok(first[0] === '#100000' && first.length < 50);
      await tab.call(() => document.querySelector('.scroller')?.scrollTo(0, 1e9));
      await tab.settle();
      assert.equal((await column(tab, 3)).at(-1), '#1');
      await follow(tab, 'Flame graph');
      await follow(tab, 'By function');
      assert.equal((await column(tab, 3)).at(-1), '#1', 'a view keeps its position');
      await sortBy(tab, 'function');
      await tab.type('input', '#9999');
      assert.deepEqual((await column(tab, 3)).slice(0, 2), ['#9999', '#99990']);
      await follow(tab, 'By stack');
      assert.match((await column(tab, 3))[0], /^#100000/);
    }
  },
};

await withTab(async (tab) => {
  await scenarios[process.argv[2]](tab);
  assert.deepEqual(tab.problems, []);
  assert.deepEqual(tab.requests, opened);
});
