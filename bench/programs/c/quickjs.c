// Runs the input as JavaScript on QuickJS, and sums the value that it ends with.

#include "workload.h"
#include <quickjs.h>

uint64_t run(char *input, size_t len) {
  JSContext *context = JS_NewContext(JS_NewRuntime());
  JSValue value = JS_Eval(context, input, len, "input", JS_EVAL_TYPE_GLOBAL);
  check(!JS_IsException(value));
  const char *text = JS_ToCString(context, value);
  return mix(0, text, strlen(text));
}
