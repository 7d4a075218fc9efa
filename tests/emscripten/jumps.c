// In a function that calls setjmp, every call goes through an `invoke_*` import, and longjmp is a JavaScript exception.
#include <emscripten.h>
#include <setjmp.h>
#include <stdio.h>

#define EXPORTED EMSCRIPTEN_KEEPALIVE __attribute__((noinline))

static jmp_buf jump_buffer;

EXPORTED void reject_number(int number) { longjmp(jump_buffer, number); }

EXPORTED int parse_number(int number) {
#ifdef SUSPENDS
  emscripten_sleep(0);
#endif
  if (number < 0) reject_number(number);
  return printf("parsed %d\n", number);
}

EXPORTED int skip_number(int number) { return printf("skipped %d\n", number); }

EXPORTED int never_called(int number) { return printf("unexpected %d\n", number); }

long long (*volatile add_wide_pointer)(long long, int);

__attribute__((noinline)) long long add_wide(long long base, int number) { return base + printf("wide %d\n", number); }

int (*volatile handler)(int) = never_called;

EXPORTED void call_constant(int number) {
  if (!setjmp(jump_buffer)) printf("= %d\n", parse_number(number));
}

EXPORTED void call_variable(int number) {
  if (!setjmp(jump_buffer)) printf("= %d\n", handler(number));
}

EXPORTED void call_wide(int number) {
  if (!setjmp(jump_buffer)) printf("= %llx\n", add_wide_pointer(0x500000000, number));
}

int main(void) {
  add_wide_pointer = add_wide;
  for (volatile int number = -1; number < 2; number++) {
    call_constant(number);
    handler = number < 1 ? parse_number : skip_number;
    call_variable(number);
  }
  call_wide(7);
}
