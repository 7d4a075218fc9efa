// Preloaded into Node. Gives Tree-sitter's driver the woven grammar in place of the published one.

import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const { readFile } = fs.promises;
fs.promises.readFile = (path, ...rest) =>
  readFile(`${path}`.endsWith('tree-sitter-javascript.wasm') ? `${process.env.WEAVE_STATE}/side.wasm` : path, ...rest);
syncBuiltinESMExports();
