/* global addToLibrary */
addToLibrary({ emscripten_sleep: () => {} });
