// Each function uses the allocator in one way. The pointers are volatile, so that no call is optimised away.
#include <stdint.h>
#include <stdlib.h>

#define CASE __attribute__((noinline)) void
void *volatile p, *volatile q;
volatile size_t too_much = SIZE_MAX - 4096;

CASE leaks(void) { p = malloc(100); p = calloc(3, 7); }
CASE grows(void) { p = realloc(NULL, 10); q = malloc(1); p = realloc(p, 5000); free(p); free(q); }
CASE aligns(void) { void *out; p = aligned_alloc(64, 128); free(p); if (!posix_memalign(&out, 256, 30)) p = out; }
CASE fails(void) { p = malloc(8); q = malloc(too_much); q = realloc(p, too_much); free(q); free(p); }
CASE reuses(void) { for (int i = 0; i < 3; i++) { p = malloc(16); free(p); } }
CASE frees_twice(void) { p = malloc(40); q = malloc(2); free(p); free(p); }

int main(void) {
  leaks();
  grows();
  aligns();
  fails();
  reuses();
  frees_twice();
}
