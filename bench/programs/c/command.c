// Makes a workload a WASI command, which runs it on standard input PASS_COUNT times and prints each checksum.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { PASS_COUNT = 2, MAX_INPUT_BYTES = 8 << 20 };

uint64_t run(char *input, size_t len);

int main(void) {
  char *input = malloc(MAX_INPUT_BYTES + 1);
  size_t len = fread(input, 1, MAX_INPUT_BYTES, stdin);
  if (!feof(stdin)) abort();
  input[len] = 0;
  for (int pass = 0; pass < PASS_COUNT; pass++) printf("%016llx\n", run(input, len));
}
