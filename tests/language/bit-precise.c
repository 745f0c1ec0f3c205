// reference: clang
// flags: -fwrapv
// _BitInt of odd widths, and wider than any register pair.
#include "show.h"

typedef unsigned _BitInt(400) widest;
static widest edges[12] = {0, 1, 7, -1, -5, (widest)1 << 199, 123456789012345678901234567890123456789012345uwb};

NOINLINE static void mix_wide(widest value) {
  for (int bit = 0; bit < 400; bit += 64) mix(value >> bit);
}

#define PAIRS(T, condition, result) \
  for (int i = 0; i < COUNT(edges); i++) \
    for (int j = 0; j < COUNT(edges); j++) { \
      T a = edges[i], b = edges[j], r = 0; \
      if (condition) mix_wide(result), mix_wide(r); \
    } \
  report(#T, #result);

#define TEST(name, T, BITS) \
  NOINLINE static T passed_##name(int before, T a, T b) { return a * b + (T)before; } \
  NOINLINE static void name(void) { \
    PAIRS(T, 1, passed_##name(1, a + b, a - b) ^ (a & ~b)) \
    PAIRS(T, b != 0 && b != (T)-1, a / b - a % b) \
    PAIRS(T, 1, (a << (unsigned)b % BITS) + (a >> (unsigned)b % BITS)) \
    PAIRS(T, 1, (a < b) + 2 * (a >= b) + 4 * (a == b) + __builtin_popcountg((unsigned _BitInt(BITS))a) * 8) \
    PAIRS(T, 1, __builtin_add_overflow(a, b, &r) + 2 * __builtin_sub_overflow(b, r, &r)) \
    PAIRS(T, j == 0, (T)((double)(a >> 2) * 0.75) + (T)(long double)(a >> 2)) \
  }

TEST(s5, _BitInt(5), 5) TEST(u24, unsigned _BitInt(24), 24) TEST(s37, _BitInt(37), 37)
TEST(s65, _BitInt(65), 65) TEST(u100, unsigned _BitInt(100), 100)
TEST(s129, _BitInt(129), 129) TEST(u200, unsigned _BitInt(200), 200) TEST(s256, _BitInt(256), 256)

int main(void) {
  for (int i = 7; i < COUNT(edges); i++) edges[i] = edges[i - 1] * edges[6] + i;
  s5(), u24(), s37(), s65(), u100(), s129(), u200(), s256();
}
