// Domains: what the wrappers of one instance share, and which other instances a call through them can reach.
//
// WebAssembly calls an imported function or a table entry directly, without its wrapper. So the wrapper through which
// the host entered handles a trap for every instance that is reachable from its own.

/** @import { ManifestHeader } from './manifest.mjs' */
/** @import { Fields, Realm } from './thread.mjs' */

/** An instance, woven or not. It exists before instantiation, because the start function can call the host. */
export class Domain {
  /** The number of live calls through its wrappers. */
  depth = 0;
  /** Whether code can enter it without its own wrappers, so that a `depth` of 0 does not prove that it is idle. */
  isShared = false;
  /** Whether even an outermost call must run `prepareEntry`. */
  needsPreparation = false;
  /** Whether a call can reach a module that needs the stack trace of a trap. */
  needsStackTrace = false;
  /** Whether one of its tables may hold a function of an instance that has no wrappers. */
  hasForeignFunctions = false;
  /** @type {Set<Domain>} The domains whose functions it imports or has in a table. */
  callees = new Set();
  /** @type {Domain[]} The woven instances that it can reach, as of `linkVersion`. */
  reachable = [];
  linkVersion = -1;

  /** @type {Fields} The exports without wrappers. Empty until instantiation ends. */
  exports = {};
  /** @type {Fields} The exports that the application sees. */
  visibleExports = {};
  /** @type {((index: number) => number) | undefined} The export `weave:scope`. */
  readScopeWord;
  /** @type {number[]} The scope words outside any call. */
  outermostScope = [];

  /** @type {Map<string, number[]>} The rows of `frames` in the host record, by their first three fields. */
  trapFrames = new Map();
  unreportedTrapCount = 0;
  /** @type {string | undefined} The URL of its frames in a stack trace, once that is needed. */
  url;
  /** @type {unknown} The last error for which a wrapper could not run the trap protocol. */
  unhandledError;

  sequenceNumber = 0;
  /** The number of woven instances that existed at its last call. */
  lastUse = 0;
  /** The size of its exported and imported memories at instantiation. */
  memoryBytes = 0;
  isEvictable = false;
  /** @type {(() => void) | undefined} Set while it is evicted. */
  restore;

  /**
   * @param {Realm} realm
   * @param {ManifestHeader} [manifest]
   */
  constructor(realm, manifest) {
    this.realm = realm;
    this.manifest = manifest;
  }
}

let linkVersion = 0;

/** @type {(domain: Domain, exports: Fields) => void} */
export function attachExports(domain, exports) {
  domain.exports = exports;
  domain.readScopeWord = exports['weave:scope'];
  const wordCount = domain.readScopeWord?.(0) ?? 0;
  domain.outermostScope = Array.from({ length: wordCount }, (_, index) => exports['weave:scope'](index + 1));
  domain.needsStackTrace ||= 'weave:trapped' in exports;
  linkVersion++;
}

/** @param {Domain} domain */
export function markShared(domain) {
  domain.restore?.();
  domain.isShared = domain.needsPreparation = true;
}

/** @type {(caller: Domain, callee: Domain) => void} Records that `caller` can call `callee` without a wrapper. */
export function linkDomains(caller, callee) {
  if (caller === callee || caller.callees.has(callee)) return;
  caller.callees.add(callee);
  caller.needsPreparation = true;
  markShared(callee);
  linkVersion++;
}

/** @type {(domain: Domain) => Domain[]} Returns the woven instances that a call into `domain` can enter. */
export function listReachable(domain) {
  if (domain.linkVersion !== linkVersion) {
    const visited = new Set([domain]);
    for (const { callees } of visited) callees.forEach((callee) => visited.add(callee));
    domain.reachable = [...visited].filter(({ exports }) => 'weave:state' in exports);
    domain.needsStackTrace = domain.reachable.some(({ exports }) => 'weave:trapped' in exports);
    domain.linkVersion = linkVersion;
  }
  return domain.reachable;
}
