// Structures by value, variadic functions, and more arguments than there are registers.
#include "show.h"
#include <stdarg.h>

struct empty {};
struct bytes { char c[3]; };
struct floats { float x, y, z; };
struct mixed { double d; int i; };
struct pair { long a, b; };
struct large { long items[9]; };
struct extended { long double x; };
struct aligned { _Alignas(64) int x; };
union either { float f; int i; };

#define ECHO(name, T) NOINLINE static T name(int a, int b, int c, int d, int e, T first, T second) { return e ? second : first; }
ECHO(echo_empty, struct empty) ECHO(echo_bytes, struct bytes) ECHO(echo_floats, struct floats)
ECHO(echo_mixed, struct mixed) ECHO(echo_pair, struct pair) ECHO(echo_large, struct large)
ECHO(echo_extended, struct extended) ECHO(echo_aligned, struct aligned) ECHO(echo_either, union either)
ECHO(echo_wide, __int128) ECHO(echo_char, signed char) ECHO(echo_bool, _Bool)
#define CALL(name, T, ...) name(1, 2, 3, 4, HIDE(1), (T){0}, (T){__VA_ARGS__})

static long double sum_list(const char *kinds, va_list list) {
  long double sum = 0;
  for (; *kinds; kinds++, sum *= 2) switch (*kinds) {
      case 'i': sum += va_arg(list, int); break;
      case 'd': sum += va_arg(list, double); break;
      case 'L': sum += va_arg(list, long double); break;
      case 'w': sum += va_arg(list, __int128) >> 60; break;
      case 'f': sum += va_arg(list, struct floats).z; break;
      case 'm': sum += va_arg(list, struct mixed).i; break;
      case 'p': sum += va_arg(list, struct pair).b; break;
      case 'l': sum += va_arg(list, struct large).items[8]; break;
      case 'a': sum += va_arg(list, struct aligned).x; break;
    }
  return sum;
}

static long double sum_twice(float scale, const char *kinds, ...) {
  va_list list, copy;
  va_start(list, kinds);
  va_copy(copy, list);
  long double sum = sum_list(kinds, list) * scale + sum_list(kinds, copy);
  va_end(list), va_end(copy);
  return sum;
}

NOINLINE static double many(char a, float b, short c, double d, int e, float f, long g, double h, unsigned char i, float j,
                            int k, double l, short m, float n, long o, double p, float q, signed char r, double s) {
  return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + j - k + l - m + n - o + p * q + r * s;
}

static long scribble(struct large copy) { return copy.items[2] += 5, copy.items[2]; }
static struct large reversed(const struct large *from) {
  struct large to;
  for (int i = 0; i < 9; i++) to.items[i] = from->items[8 - i];
  return to;
}

static int is_odd(unsigned n);
static int is_even(unsigned n) { return n == 0 || is_odd(n - 1); }
static int is_odd(unsigned n) { return n != 0 && is_even(n - 1); }
static int descending(const void *a, const void *b) { return *(const long *)b - *(const long *)a; }

int main(void) {
  echo_empty(1, 2, 3, 4, 5, (struct empty){}, (struct empty){});
  SHOW(CALL(echo_bytes, struct bytes, {1, 2, -3}).c[2]);
  SHOW_FLOAT(CALL(echo_floats, struct floats, 1, 2, 3.5).z);
  SHOW(CALL(echo_mixed, struct mixed, 1, 2).i);
  SHOW(CALL(echo_pair, struct pair, 1, 2).b);
  SHOW(CALL(echo_large, struct large, {[7] = 9}).items[7]);
  SHOW_FLOAT(CALL(echo_extended, struct extended, 0.1L).x);
  SHOW(CALL(echo_aligned, struct aligned, 4).x);
  SHOW(CALL(echo_either, union either, 1.5f).i);
  SHOW(CALL(echo_wide, __int128, (__int128)77 << 70) >> 64);
  SHOW(CALL(echo_char, signed char, -5) + CALL(echo_bool, _Bool, 8));
  struct large large = {{1, 2, 3, 4, 5, 6, 7, 8, 9}};
  SHOW_FLOAT(sum_twice(3, "iiiiiiiddddddddddL", 1, 2, 3, 4, 5, 6, 7, 1., 2., 3., 4., 5., 6., 7., 8., 9., .5f, 7.L));
  SHOW_FLOAT(sum_twice(2, "fmwplaip", (struct floats){1, 2, 3}, (struct mixed){4, 5}, (__int128)6 << 64,
                       (struct pair){7, 8}, large, (struct aligned){9}, 10, (struct pair){11, 12}));
  SHOW_FLOAT(HIDE(&many)(-1, 2, -3, 4, 5, 6, 7, 8, 200, 10, 11, 12, -13, 14, 15, 16, 17, -18, 19));
  SHOW(scribble(large) + scribble(large) + large.items[2]);
  large = reversed(&large);
  SHOW(large.items[0] * 10 + large.items[8]);
  large.items[4] = 50;
  qsort(large.items, 9, sizeof(long), descending);
  SHOW(large.items[0] + ldiv(HIDE(-17), 5).rem + div(HIDE(17), 5).quot + is_even(HIDE(1001)));
}
