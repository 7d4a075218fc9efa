// Many kinds of control flow, for comparing line counts with gcov's.
#include <stdlib.h>

#define SWAP(a, b) do { int t = a; a = b; b = t; } while (0)
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define REPEAT(n) for (int r = 0; r < (n); r++)

int total;
struct pair { int a, b; };

static void add(int n) {
  total += n;
}

static int three(int a, int b, int c) { return a + b + c; }

static int odd(int n) {
  return n & 1;
}

static int fib(int n) {
  if (n < 2)
    return n;
  return fib(n - 1) + fib(n - 2);
}

static int factorial(int n) { return n ? n * factorial(n - 1) : 1; }

static void early(int n) {
  if (n > 2) return;
  if (n == 1) {
    add(1);
    return;
  }
  add(2);
}

static int loops(int n) {
  int sum = 0, i;
  for (i = 0; i < n; i++) {
    sum += i;
  }
  for (i = 0; i < n; i++) sum += i;
  for (i = 0; i < n; i++)
    for (int j = 0; j < i; j++) sum += j;
  for (i = 0; i < n; i++) for (int j = 0; j < 2; j++) sum++;
  for (i = 0;
       i < n;
       i++)
    sum--;
  for (i = 0;
       i < n && sum != 12345;
       i++) sum++;
  for (i = 0; i < n; i++);
  while (i > 0) i--;
  while (i++ < n);
  while (i > 0 && sum != 12345)
    i--;
  do {
    i++;
  } while (i < n);
  do i--; while (i > 0);
  do {
    i += 2;
  } while (i < n && odd(i) == 0);
  i = 0; while (i < n) i++;
  while (i > 0) { i--; if (odd(i)) continue; sum++; } sum++;
  for (;;) {
    if (++i > 5)
      break;
    if (odd(i))
      continue;
    sum++;
  }
  while (1) {
    if (--i < 0) break;
    if (odd(i)) continue;
    sum++;
  }
  if (n) while (i < n) i++;
  while (i > 0) while (i > 0) i--;
  for (i = 0; i < n; i++) switch (i) { case 1: sum++; break; default: sum--; }
  REPEAT(3) sum++;
  REPEAT(2)
    sum++;
  return sum;
}

static int choices(int n) {
  int x = 0, y = 1;
  if (odd(n)) x++;
  if (odd(n)) x++; else y++;
  if (n > 1 && n < 4) x++;
  if (n == 0 || odd(n))
    y++;
  else if (n == 2)
    x--;
  else
    y--;
  if (n > 3) x++;
  else y++;
  x = n > 2 && odd(n);
  y = n > 2 ? odd(n) : fib(n);
  x = odd(n) &&
      fib(n);
  x = n > 3 ||
      y > 0;
  SWAP(x, y);
  x = MAX(x, n);
  switch (n) {
  case 0:
    x++;
  case 1:
    y++;
    break;
  case 2: x--; break;
  case 3: return x;
  case 4:
  case 5: y--;
  default:
    y += 2;
    break;
  }
  switch (n) { case 1: x++; break; case 2: y++; default: x--; } y++;
  return x > y ? x : y;
}

static int jumps(int n) {
  int i = 0;
again:
  i++;
  if (i < n)
    goto again;
  if (odd(n)) goto out;
  i *= 2;
back: i--;
  if (i > 0) goto back;
out:
  return i;
}

static int spans(int n) {
  int x = three(n,
                odd(n),
                fib(n));
  add(three(1,
            2,
            3));
  x = x +
      n * 2 +
      odd(x);
  struct pair p = {
    n,
    x
  };
  int (*f)(int) = odd;
  x += f(p.a); x += f(p.b);
  add(n > 2 ? 1 : odd(n));
  three(odd(n) ? 1 : fib(n),
        n > 1 && odd(n),
        x);
  return three(x,
               p.a,
               p.b);
}

static void never(void) {
  add(100);
}

static void leave(int n) {
  if (n == 3)
    exit(0);
  add(n);
}

int main(void) {
  for (int n = 0; n < 7; n++) {
    add(loops(n));
    add(choices(n));
    add(jumps(n));
    add(spans(n));
    add(factorial(n));
    early(n);
  }
  if (total == -1)
    never();
  for (int n = 0; n < 9; n++) {
    leave(n);
    add(1);
  }
  return 1;
}
