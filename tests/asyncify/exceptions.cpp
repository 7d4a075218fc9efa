// Suspends under nested `invoke_*` calls, and then returns or throws.

#include <emscripten.h>
#include <stdio.h>

#define FUNCTION extern "C" EMSCRIPTEN_KEEPALIVE __attribute__((noinline))

volatile int cleanup_count;

struct Cleanup {
  ~Cleanup() { cleanup_count += 1; }
};

FUNCTION int throw_if_odd(int value) {
  emscripten_sleep(0);
  if (value % 2) throw value;
  emscripten_sleep(0);
  return value;
}

FUNCTION int add_one(int value) {
  Cleanup cleanup;
  return throw_if_odd(value) + 1;
}

FUNCTION int catch_value(int value) {
  try {
    return add_one(value);
  } catch (int thrown) {
    emscripten_sleep(0);
    return -thrown;
  }
}

int main() {
  int first = catch_value(2);
  printf("%d %d\n", first, catch_value(3));
}
