// Two fibers take turns inside the same functions. Each has its own stack, and its own argument to `run_task`.

#include <emscripten.h>
#include <emscripten/fiber.h>
#include <stdio.h>

#define FUNCTION extern "C" EMSCRIPTEN_KEEPALIVE __attribute__((noinline))

struct Fiber {
  emscripten_fiber_t context;
  alignas(16) char c_stack[4096];
  char asyncify_stack[1024];
};

Fiber fibers[2], scheduler;
volatile int total;

// The call keeps wasm-opt from inlining this function.
FUNCTION void add_amount(int amount) {
  total += amount;
  if (total < 0) printf("%d is negative\n", total);
}

FUNCTION void run_step(int id) {
  emscripten_fiber_swap(&fibers[id].context, &scheduler.context);
  add_amount(1);
}

FUNCTION void run_task(int id, int step_count) {
  for (int step = 0; step < step_count; step++) run_step(id);
}

FUNCTION void start_fiber(void *argument) {
  int id = (int)(long)argument;
  run_task(id, 2 + id);
  for (;;) emscripten_fiber_swap(&fibers[id].context, &scheduler.context);
}

int main() {
  emscripten_fiber_init_from_current_context(&scheduler.context, scheduler.asyncify_stack, sizeof scheduler.asyncify_stack);
  for (long id = 0; id < 2; id++) {
    Fiber &fiber = fibers[id];
    emscripten_fiber_init(&fiber.context, start_fiber, (void *)id, fiber.c_stack, sizeof fiber.c_stack,
                          fiber.asyncify_stack, sizeof fiber.asyncify_stack);
  }
  for (volatile int turn = 0; turn < 8; turn = turn + 1) {
    emscripten_fiber_swap(&scheduler.context, &fibers[turn % 2].context);
    add_amount(100);
  }
  printf("%d\n", total);
}
