// Shared by the C workloads: the input buffer, and the checksum.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// One byte more than asked for, so that the input ends in a zero.
__attribute__((export_name("reserve"))) char *reserve(size_t len) { return calloc(len + 1, 1); }

// Does the work, and returns its checksum.
__attribute__((export_name("run"))) uint64_t run(char *input, size_t len);

// Folds bytes into a checksum, as FNV-1a does.
static uint64_t mix(uint64_t sum, const char *bytes, size_t len) {
  while (len--) sum = (sum ^ (unsigned char)*bytes++) * 0x100000001b3;
  return sum;
}

static void check(int holds) {
  if (!holds) abort();
}
