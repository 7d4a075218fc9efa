// Suspends in branches, loops, a `switch` and recursion, and under an indirect call.

#include <emscripten.h>
#include <stdio.h>
#define FUNCTION extern "C" EMSCRIPTEN_KEEPALIVE __attribute__((noinline))
volatile int total;
FUNCTION int pause_once(int n) {
  total += n;
  emscripten_sleep(0);
  return total;
}
FUNCTION int choose(int n) {
  if (n % 3 == 0) {
    total += pause_once(n);
    total ^= 5;
  } else if (n % 3 == 1) {
    total += 2;
  } else {
    emscripten_sleep(0);
    total += 7;
  }
  return total;
}
FUNCTION int iterate(int count) {
  int sum = 0;
  for (int i = 0; i < count; i++) {
    sum += choose(i);
    if (sum % 5 == 0)
      continue;
    switch (i) {
      case 1: total += 3; break;
      case 2: pause_once(2); break;
      case 4: total -= 1;
      default: total += 1;
    }
    while (total % 4 != 0) {
      total += 1;
      emscripten_sleep(0);
    }
  }
  return sum;
}
FUNCTION int recurse(int depth) {
  if (depth == 0)
    return pause_once(1);
  int value = recurse(depth - 1);
  total += value;
  return value && pause_once(2) ? 3 : 4;
}
int (*volatile pointer)(int) = iterate;
int main() {
  printf("%d\n", pointer(9));
  printf("%d\n", recurse(3));
}
