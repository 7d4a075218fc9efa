// Configures Lua for wasi-libc, which has no longjmp and no signals. A Lua error traps.

#define LUAI_THROW(state, jump) __builtin_trap()
#define LUAI_TRY(state, jump, action) action
#define luai_jmpbuf int
#define l_signalT int

// Constant seeds make every run execute the same instructions.
#define luai_makeseed(state) 0
#define l_randomizePivot() 0
