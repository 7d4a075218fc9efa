// Makes faults.wat trap through each kind of entry. It uses no API of Node, so that pages can import it too.

function assertEqual(actual, expected, description) {
  if (actual !== expected) throw new Error(`${description}: expected ${expected}, got ${actual}`);
}

function catchError(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
}

/** Calls `entry` with each mode of `descend`, at depths below and above V8's default limit of 10 frames. */
function callEachMode(entry) {
  for (const levels of [0, 2, 30]) {
    for (const mode of [0, 1, 2, 3, 4]) {
      assertEqual(catchError(() => entry(levels, mode)) !== undefined, mode !== 0, `whether mode ${mode} throws`);
    }
  }
}

async function instantiate(readFile) {
  const hostActions = {
    4() {
      throw new Error('the host throws');
    },
    5: () => callEachMode(exports.descend),
    6: () => exports.table.get(1)(3, 1),
    7: () => exports.descend(2, 6),
  };
  const env = { call_host: (mode) => hostActions[mode]() };
  const { exports } = (await WebAssembly.instantiate(await readFile('woven.wasm'), { env })).instance;
  return exports;
}

export const scenarios = {
  async entries(readFile) {
    const { descend, table, call_reference, get_status } = await instantiate(readFile);
    callEachMode(descend);
    callEachMode(table.get(1));
    descend(1, 5);
    assertEqual(catchError(() => descend(1, 7)) instanceof WebAssembly.RuntimeError, true, 'a trap in 3 wrappers');
    assertEqual(table.get(1), table.get(1), 'the identity of an entry');
    assertEqual(call_reference(table.get(1)), 2, 'the result of a funcref argument');
    assertEqual(table.get(0), table.get(1), 'the identity of a funcref argument');
    get_status();
  },

  async formatting(readFile) {
    const { descend, get_status } = await instantiate(readFile);
    const { prepareStackTrace } = Error;
    for (const limit of [0, 3, 10]) {
      Error.stackTraceLimit = limit;
      for (const mode of [1, 3]) {
        Error.prepareStackTrace = (_, callSites) => callSites.length;
        assertEqual(catchError(() => descend(30, mode)).stack, limit, "the result of the application's formatter");
        Error.prepareStackTrace = prepareStackTrace;
        assertEqual(catchError(() => descend(30, mode)).stack.split('\n').length, 1 + limit, 'the lines of the stack');
      }
      assertEqual(Error.stackTraceLimit, limit, 'the limit after a call');
    }
    get_status();
  },

  async linked(readFile) {
    const faults = await instantiate(readFile);
    const { exports } = (await WebAssembly.instantiate(await readFile('caller.wasm'), { faults })).instance;
    callEachMode(exports.call_import);
    callEachMode(exports.call_table);
    exports.call_import(1, 5);
    faults.get_status();
  },

  async manyInstances(readFile) {
    const bytes = await readFile('woven.wasm');
    for (let index = 0; index < 500; index++) {
      const { descend } = await instantiate(() => bytes);
      catchError(() => descend(0, index % 3));
    }
  },

  async overflow(readFile) {
    const { overflow, overflow_depth, get_status } = await instantiate(readFile);
    for (const action of [overflow, overflow]) assertEqual(catchError(action)?.name, 'RangeError', 'the error');
    get_status();
    return overflow_depth.value;
  },
};
