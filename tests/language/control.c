// Switches, computed goto, non-local jumps, cleanups and stack that grows at run time.
#include "show.h"
#include <alloca.h>
#include <setjmp.h>

NOINLINE static int classify(long n) {
  switch (n) {
    case LONG_MIN: return 1;
    case -3 ... 2: n += 10;
    case 3: return n;
    default: return -1;
    case 5: case 7: case 9: case 40: return 2;
    case 100 ... 100000: return 3;
    case 1L << 40: return 4;
  }
}

NOINLINE static int classify_wide(__int128 n) {
  switch (n) {
    case -1: return 1;
    case (__int128)1 << 64: return 2;
    case 0: return 3;
  }
  return 0;
}

NOINLINE static void duff(char *to, const char *from, int count) {
  int rounds = (count + 3) / 4;
  switch (count % 4) {
    case 0: do { *to++ = *from++;
    case 3:      *to++ = *from++;
    case 2:      *to++ = *from++;
    case 1:      *to++ = *from++;
            } while (--rounds > 0);
  }
}

NOINLINE static long interpret(const char *code) {
  static void *const handlers[] = {&&stop, &&add, &&twice};
  static const int distances[] = {&&stop - &&stop, &&add - &&stop, &&twice - &&stop};
  long value = 0;
  goto *handlers[*code++ - '0'];
add:
  value += 3;
  goto *(&&stop + distances[*code++ - '0']);
twice:
  value *= 2;
  goto *handlers[*code++ - '0'];
stop:
  return value;
}

static jmp_buf recovery;
static void *small_buffer[5];
NOINLINE static void fail(int depth) { depth ? fail(depth - 1) : longjmp(recovery, 7); }
NOINLINE static void fail_builtin(void) { __builtin_longjmp(small_buffer, 1); }

NOINLINE static int retry(int kept) {
  volatile int attempts = 0;
  int unchanged = kept * 3;
  if (setjmp(recovery) == 7) attempts += 10;
  if (attempts++ < 30) fail(kept);
  if (__builtin_setjmp(small_buffer)) return attempts + unchanged;
  attempts++;
  fail_builtin();
  return -1;
}

static void leave(int *scope) { printf("leaving %d\n", *scope); }
static int scopes(int limit) {
  for (int i = 0;; i++) {
    __attribute__((cleanup(leave))) int outer = i;
    if (i == 1) continue;
    __attribute__((cleanup(leave))) int inner = 10 + i;
    if (i == limit) return inner;
    if (i == 3) break;
  }
  return 0;
}

NOINLINE static long trace(int n, long matrix[n][n]) { return n ? matrix[n - 1][n - 1] + sizeof matrix[0] : 0; }
NOINLINE static long growing(int rounds) {
  long total = 0;
  _Alignas(256) char aligned[3];
  for (int round = 0; round < rounds; round++) {
    int n = 30 + round % 7;
    long matrix[n][n];
    matrix[n - 1][n - 1] = round;
    total += trace(n, matrix);
  }
  struct node { struct node *next; int value; } *list = NULL;
  for (int i = 0; i < 10; i++) {
    struct node *node = alloca(sizeof *node);
    *node = (struct node){list, i}, list = node;
  }
  for (; list; list = list->next) total = total * 3 + list->value + HIDE((uintptr_t)list) % 16;
  return total + HIDE((uintptr_t)aligned) % 256 + HIDE((uintptr_t)__builtin_alloca_with_align(rounds, 1024)) % 128;
}

NOINLINE static int large_frame(int index) {
  char bytes[1 << 20] = {1, 2};
  bytes[index] = 9;
  return HIDE(&bytes[0])[1] + bytes[index] + bytes[index + 1];
}

NOINLINE static void *caller(void) { return __builtin_return_address(0); }

int main(void) {
  for (long n = -5; n < 120; n++) mix(classify(n)), mix(classify(n << 38)), mix(classify_wide((__int128)n << 63));
  report("switch", "cases");
  SHOW(classify(LONG_MIN) + classify_wide(-1));
  char copy[12] = {0};
  duff(copy, "hello, world", HIDE(10));
  puts(copy);
  SHOW(interpret("1211220")), SHOW(retry(HIDE(4))), SHOW(scopes(2)), SHOW(scopes(9));
  SHOW(growing(HIDE(20000))), SHOW(large_frame(HIDE(500000)));
  SHOW((char *)caller() > (char *)main), SHOW(labs((char *)__builtin_frame_address(0) - copy) < 1 << 21);
  SHOW(({ __label__ out; int n = 0; for (;;) if (++n == HIDE(4)) goto out; out: n; }) ?: 9);
}
