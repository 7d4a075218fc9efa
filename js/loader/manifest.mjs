// Reads the first fields of a module's manifest. docs/format.md specifies it.

/**
 * @typedef {object} ManifestHeader
 * @property {bigint} weaveId
 * @property {boolean} needsUnwound
 * @property {number} listenerCount the listeners are the last imports of the module
 * @property {boolean} mentionsExit whether the text of some pointcut may contain `exit()`
 */

/** @type {WeakMap<WebAssembly.Module, ManifestHeader | undefined>} `customSections` copies the whole manifest. */
const manifestHeaders = new WeakMap();

/**
 * Tests for a module of any realm, which `instanceof` does not.
 * @param {any} value
 * @returns {value is WebAssembly.Module}
 */
export function isModule(value) {
  if (ArrayBuffer.isView(value)) return false;
  try {
    WebAssembly.Module.customSections(value, 'weave:none');
    return true;
  } catch {
    return false;
  }
}

/** @type {(module: WebAssembly.Module) => ManifestHeader | undefined} Returns `undefined` for an unwoven module. */
export function readManifestHeader(module) {
  if (!manifestHeaders.has(module)) {
    const [section] = WebAssembly.Module.customSections(module, 'weave');
    manifestHeaders.set(module, section?.byteLength > 10 ? decodeManifestHeader(section) : undefined);
  }
  return manifestHeaders.get(module);
}

/** @type {(section: ArrayBuffer) => ManifestHeader} */
function decodeManifestHeader(section) {
  const bytes = new Uint8Array(section);
  let listenerCount = 0;
  for (let offset = 10, scale = 1; ; offset++, scale *= 128) {
    listenerCount += (bytes[offset] & 127) * scale;
    if (!(bytes[offset] & 128)) break;
  }
  return {
    weaveId: new DataView(section).getBigUint64(1, true),
    needsUnwound: bytes[9] === 1,
    listenerCount,
    mentionsExit: /exit\s*\(\s*\)/.test(new TextDecoder().decode(bytes)),
  };
}
