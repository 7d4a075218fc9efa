// Runs the input as SQL on a database in memory, and sums the rows that come back.

#include "workload.h"
#include <sqlite3.h>

// An in-memory database opens no file, so a stub VFS is enough.
static int no_randomness(sqlite3_vfs *vfs, int len, char *out) {
  memset(out, 0, len);
  return len;
}

int sqlite3_os_init(void) {
  static sqlite3_vfs vfs = {.iVersion = 1, .mxPathname = 64, .zName = "none", .xRandomness = no_randomness};
  return sqlite3_vfs_register(&vfs, 1);
}

int sqlite3_os_end(void) { return SQLITE_OK; }

static int add_row(void *state, int columns, char **values, char **names) {
  uint64_t *sum = state;
  for (int i = 0; i < columns; i++)
    if (values[i]) *sum = mix(*sum, values[i], strlen(values[i]));
  return 0;
}

uint64_t run(char *input, size_t len) {
  sqlite3 *db;
  uint64_t sum = 0;
  check(sqlite3_open(":memory:", &db) == SQLITE_OK);
  check(sqlite3_exec(db, input, add_row, &sum, NULL) == SQLITE_OK);
  check(sqlite3_close(db) == SQLITE_OK);
  return sum;
}
