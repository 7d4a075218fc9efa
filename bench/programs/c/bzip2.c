// Compresses C source with bzip2, and decompresses it.

#include "workload.h"
#include <bzlib.h>

// The library asks for this when it is built without stdio.
void bz_internal_error(int code) { abort(); }

uint64_t run(char *input, size_t len) {
  unsigned packed_len = 2 * len, unpacked_len = len;
  char *packed = malloc(packed_len), *unpacked = malloc(len);
  check(BZ2_bzBuffToBuffCompress(packed, &packed_len, input, len, 9, 0, 0) == BZ_OK);
  check(BZ2_bzBuffToBuffDecompress(unpacked, &unpacked_len, packed, packed_len, 0, 0) == BZ_OK);
  check(unpacked_len == len && !memcmp(unpacked, input, len));
  return mix(0, packed, packed_len);
}
