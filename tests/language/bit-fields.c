// Bit-fields and packed structures, which become integers of odd widths at odd addresses.
#include "show.h"

struct small { unsigned a : 1; int b : 3; _Bool c : 1; unsigned d : 19; };
struct wide { long a : 33; unsigned long b : 7; char between; unsigned long c : 63; int : 0; int d : 2; };
struct __attribute__((packed)) packed { unsigned char a : 3; long b : 61; unsigned long c : 62; int d : 27; };
struct __attribute__((packed)) huge { char a : 5; __int128 b : 125; unsigned __int128 c : 99; long d : 50; };
#pragma pack(push, 1)
struct unaligned { char a; double b; short c; long d; };
#pragma pack(pop)

#define TEST(S) \
  static struct S global_##S = {1, -2, 1, 1}; \
  NOINLINE static struct S changed_##S(struct S s, long n) { \
    s.a = n, s.b += n, s.c ^= n * 77, s.d--; \
    return s; \
  } \
  static void test_##S(void) { \
    volatile struct S shared = global_##S; \
    for (long n = 1; n < 1L << 40; n *= 7) { \
      struct S s = global_##S = changed_##S(global_##S, n % 3 ? n : -n); \
      shared.c = s.c, shared.b = s.b < 0; \
      mix(s.a), mix((long)s.b), mix(s.c), mix(s.d), mix(shared.c), mix(shared.d), mix(s.b == -1); \
    } \
    report(#S, "fields"); \
    SHOW(sizeof(struct S)); \
  }

TEST(small) TEST(wide) TEST(packed) TEST(huge) TEST(unaligned)

int main(void) {
  test_small(), test_wide(), test_packed(), test_huge(), test_unaligned();
  union { struct small fields; unsigned bits; float real; } pun = {.real = HIDE(1.1f)};
  SHOW(pun.fields.d), SHOW(pun.fields.b = 5), SHOW(pun.bits);
}
