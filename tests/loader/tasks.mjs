// Runs the same seeded tasks of tasks.wat, either concurrently under JSPI or one after another without suspending.

const TASK_COUNT = 200;

/** Returns how many tasks failed. */
export async function runTasks(readFile, firstSeed, isSuspending) {
  const sharedPromise = new Promise((resolve) => setTimeout(resolve, 5));
  const fireEvent = (seed) => {
    try {
      exports.on_event(seed);
    } catch (error) {
      if (!(error instanceof WebAssembly.RuntimeError)) throw error;
    }
  };
  const waits = [
    () => undefined,
    () => Promise.resolve(),
    () => sharedPromise,
    () => new Promise((resolve) => setTimeout(resolve)),
    () => ({ then: (resolve) => resolve() }),
  ];
  const pause = (seed) => {
    const choice = seed >>> 8;
    if (choice % 3 === 0) fireEvent(seed);
    // An event outside any task, in a microtask between those that resume tasks.
    if (choice % 7 < 3) queueMicrotask(() => fireEvent(seed));
    if (choice % 29 > 0) return isSuspending ? waits[choice % waits.length]() : undefined;
    if (isSuspending) return Promise.reject(new Error('the host rejects'));
    throw new Error('the host throws');
  };
  const env = { pause: isSuspending ? new WebAssembly.Suspending(pause) : pause };
  const { exports } = (await WebAssembly.instantiate(await readFile('woven.wasm'), { env })).instance;
  const starters = [exports.task_a, exports.task_b].map((task) =>
    isSuspending ? WebAssembly.promising(task) : async (seed) => task(seed),
  );
  const tasks = Array.from({ length: TASK_COUNT }, (_, index) => starters[index % 2](firstSeed + index));
  return (await Promise.allSettled(tasks)).filter(({ status }) => status === 'rejected').length;
}
