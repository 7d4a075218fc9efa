// Encodes the records of saved state that a host adds to snapshots. docs/format.md specifies them.

/** @import { Fields } from './thread.mjs' */

/** The reader rejects a sparse record of a larger snapshot. */
export const MAX_SPARSE_SNAPSHOT_BYTES = 64 << 20;

/** @type {(magic: string, contents: Uint8Array, padding: number) => Uint8Array<ArrayBuffer>} */
function encodeRecord(magic, contents, padding) {
  const paddedLength = 8 * Math.ceil(contents.length / 8);
  const record = new Uint8Array(16 + paddedLength).fill(padding, 16 + contents.length);
  record.set(new TextEncoder().encode(magic));
  new DataView(record.buffer).setBigUint64(8, BigInt(paddedLength), true);
  record.set(contents, 16);
  return record;
}

/** @type {(fields: Fields) => Uint8Array<ArrayBuffer>} Returns no bytes if there are no `fields`. */
export function encodeHostRecord(fields) {
  const json = JSON.stringify(fields);
  return json === '{}' ? new Uint8Array() : encodeRecord('wv:host\x01', new TextEncoder().encode(json), 0x20);
}

/** @type {(bytes: number[], value: number) => void} Appends `value` as unsigned LEB128. */
function appendInteger(bytes, value) {
  for (; value > 127; value >>>= 7) bytes.push((value & 127) | 128);
  bytes.push(value);
}

/** @type {(snapshot: Uint8Array) => string} Returns the entries of a sparse record, one character for each byte. */
export function encodeSparseEntries(snapshot) {
  const units = new Uint32Array(snapshot.buffer, snapshot.byteOffset, snapshot.length / 4);
  const bytes = /** @type {number[]} */ ([]);
  for (let index = 0, zerosStart = 0; index < units.length; index++) {
    if (!units[index]) continue;
    appendInteger(bytes, index - zerosStart);
    appendInteger(bytes, units[index]);
    zerosStart = index + 1;
  }
  const chunks = [];
  for (let start = 0; start < bytes.length; start += 1024) {
    chunks.push(String.fromCharCode(...bytes.slice(start, start + 1024)));
  }
  return chunks.join('');
}

/** @type {(entries: string, instanceCount: number) => Uint8Array<ArrayBuffer>} */
export function encodeSparseRecord(entries, instanceCount) {
  const contents = new Uint8Array(8 + entries.length);
  new DataView(contents.buffer).setBigUint64(0, BigInt(instanceCount), true);
  for (let index = 0; index < entries.length; index++) contents[8 + index] = entries.charCodeAt(index);
  return encodeRecord('wv:sprs\x01', contents, 0);
}
