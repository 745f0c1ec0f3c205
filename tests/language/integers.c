// flags: -fwrapv
// Every operator on every integer type, at the values where they tend to go wrong.
#include "show.h"

typedef __int128 i128;
typedef unsigned __int128 u128;

static u128 edges[32];
static void mix_wide(u128 value) { mix(value), mix(value >> 64); }

#define PAIRS(T, condition, result) \
  for (int i = 0; i < COUNT(edges); i++) \
    for (int j = 0; j < COUNT(edges); j++) { \
      T a = edges[i], b = edges[j], r = 0; \
      if (condition) mix_wide(result), mix_wide(r); \
    } \
  report(#T, #result);

#define TEST(T) \
  NOINLINE static void test_##T(void) { \
    enum { BITS = 8 * sizeof(T) }; \
    PAIRS(T, 1, (T)(a * b + (a - b) - (~a & b) + (a | -b) - (a ^ b))) \
    PAIRS(T, b != 0 && b != (T)-1, a / b + a % b * 3) \
    PAIRS(T, j == 0, a / 7 + a % 10 + a / 16 + a % 8 + a / -3 + a * 9 + a / 1000003) \
    PAIRS(T, 1, (a << (b & (BITS - 1))) ^ (a >> (b & (BITS - 1)))) \
    PAIRS(T, 1, (a < b) + 2 * (a <= b) + 4 * (a == b) + 8 * (a > 5) + 16 * !a + (a > b ? a : b) - (a < 0 ? -a : a)) \
    PAIRS(T, 1, __builtin_add_overflow(a, b, &r) + 2 * __builtin_sub_overflow(b, r, &r)) \
    PAIRS(T, 1, __builtin_mul_overflow(a, b, &r)) \
    PAIRS(T, 1, __builtin_mul_overflow((i128)a, (u128)b, &r) + 2 * __builtin_add_overflow((u128)a, (int)b, &r)) \
    PAIRS(T, j == 0, (int8_t)a + (uint16_t)a + (int64_t)(int32_t)a + (_Bool)a + (u128)a) \
  }

TEST(int8_t) TEST(uint8_t) TEST(int16_t) TEST(uint16_t) TEST(int32_t)
TEST(uint32_t) TEST(int64_t) TEST(uint64_t) TEST(i128) TEST(u128)

static void bit_builtins(void) {
  PAIRS(uint32_t, a && j == 0, __builtin_clz(a) + 64 * __builtin_ctz(a) + 4096 * __builtin_popcount(a))
  PAIRS(uint64_t, a && j == 0, __builtin_clzll(a) + 64 * __builtin_ctzll(a) + 4096 * __builtin_popcountll(a))
  PAIRS(uint64_t, j == 0, __builtin_ffs(a) + 64 * __builtin_ffsll(a) + 8192 * __builtin_clrsbll(a))
  PAIRS(uint64_t, j == 0, __builtin_bswap16(a) + __builtin_bswap32(a) + __builtin_bswap64(a) + __builtin_parity(a))
  PAIRS(uint32_t, 1, a << (b & 31) | a >> (-b & 31))
  PAIRS(uint8_t, 1, (uint8_t)(a >> (b & 7) | a << (-b & 7)))
  PAIRS(uint64_t, 1, (u128)a * b >> 64)
  PAIRS(int64_t, 1, (i128)a * b >> 64)
}

int main(void) {
  u128 *next = edges;
  for (int bit = 8; bit <= 128; bit *= 2) {
    u128 sign = (u128)1 << (bit - 1);
    *next++ = sign, *next++ = sign - 1, *next++ = 2 * sign - 1, *next++ = -sign + 1;
  }
  for (int small = -3; small <= 3; small++) *next++ = small;
  for (; next < edges + COUNT(edges); next++) *next = next[-1] * 0x2545f4914f6cdd1du + 12345;
  test_int8_t(), test_uint8_t(), test_int16_t(), test_uint16_t(), test_int32_t();
  test_uint32_t(), test_int64_t(), test_uint64_t(), test_i128(), test_u128();
  bit_builtins();
}
