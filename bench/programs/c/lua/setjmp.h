// ldo.c includes this header, which wasi-libc lacks. config.h replaces every use of it.
