// Compresses C source with Zstandard at levels that use different match finders, and decompresses it.

#include "workload.h"
#include <zstd.h>

uint64_t run(char *input, size_t len) {
  static const int levels[] = {1, 3, 7, 13};
  size_t room = ZSTD_compressBound(len);
  char *packed = malloc(room), *unpacked = malloc(len);
  uint64_t sum = 0;
  for (size_t i = 0; i < sizeof levels / sizeof *levels; i++) {
    size_t size = ZSTD_compress(packed, room, input, len, levels[i]);
    check(!ZSTD_isError(size));
    check(ZSTD_decompress(unpacked, len, packed, size) == len && !memcmp(unpacked, input, len));
    sum = mix(sum, packed, size);
  }
  return sum;
}
