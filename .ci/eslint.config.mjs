// Paths are from the repository's root, where `run` starts ESLint.

import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error' } },
  // The loader runs in browsers too.
  { files: ['js/**'], languageOptions: { globals: globals['shared-node-browser'] } },
  // Browser tests send functions to the page.
  { files: ['report/page/**', 'tests/browser/**'], languageOptions: { globals: globals.browser } },
  { ignores: ['js/**', 'report/page/**'], languageOptions: { globals: globals.nodeBuiltin } },
];
