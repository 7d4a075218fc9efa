// Imports only `fd_write`, whose implementation in the glue calls `Module.print` for each line.
#include <emscripten.h>
#include <unistd.h>

EMSCRIPTEN_KEEPALIVE int on_line(void) { return 1; }

void write_lines(void) { write(1, "a\nb\n", 4); }

int main(void) { write_lines(); }
