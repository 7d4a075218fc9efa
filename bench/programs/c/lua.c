// Runs the input as a Lua script, and sums the string that it returns.

#include "workload.h"
#include <lauxlib.h>
#include <lualib.h>

uint64_t run(char *input, size_t len) {
  lua_State *state = luaL_newstate();
  luaL_requiref(state, LUA_GNAME, luaopen_base, 1);
  luaL_requiref(state, LUA_STRLIBNAME, luaopen_string, 1);
  luaL_requiref(state, LUA_TABLIBNAME, luaopen_table, 1);
  check(luaL_loadbuffer(state, input, len, "input") == LUA_OK);
  lua_call(state, 0, 1);
  const char *text = lua_tostring(state, -1);
  uint64_t sum = mix(0, text, strlen(text));
  lua_close(state);
  return sum;
}
