// A `--pre-js` script. Before `main`, the host replaces `parse_number` in the table by the function that the first
// argument names: `skip_number`, or a function of the host that calls `reject_number` for a negative number.
/* global Module, wasmTable, wasmExports, setWasmTableEntry, convertJsFunctionToWasm */
Module.onRuntimeInitialized = () => {
  const parseInHost = (number) => (number < 0 ? wasmExports.reject_number(number) : 42);
  const replacement = { skip_number: wasmExports.skip_number, host: convertJsFunctionToWasm(parseInHost, 'ii') };
  for (let slot = 0; slot < wasmTable.length && process.argv[2]; slot++) {
    if (wasmTable.get(slot) === wasmExports.parse_number) setWasmTableEntry(slot, replacement[process.argv[2]]);
  }
};
