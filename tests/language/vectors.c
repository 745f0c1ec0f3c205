// flags: -fwrapv -ffp-contract=off
// GCC's vector types, smaller and larger than the machine's registers.
#include "show.h"

#define FILL(v, seed) for (int i = 0; i < (int)(sizeof v / sizeof v[0]); i++) v[i] = HIDE(seed) * (i + 1) - 40 * i * i
#define MIX(value) ({ __auto_type mixed = (value); mix_bytes(&mixed, sizeof mixed); })

#define COMMON(V, T, BYTES) \
  typedef T V __attribute__((vector_size(BYTES))); \
  NOINLINE static V passed_##V(V a, int swap, V b) { return swap ? b - a : a * b; } \
  static V global_##V = {1}; \
  static void common_##V(V a, V b) { \
    MIX(passed_##V(a, 0, b) + passed_##V(a, 1, b)), MIX(-a + 3), MIX(global_##V += a); \
    MIX(a < b), MIX(a >= b), MIX(a == global_##V), MIX(a != b); \
    a[HIDE(5) % (BYTES / sizeof(T))] = b[HIDE(3) % (BYTES / sizeof(T))]; \
    MIX(a), MIX(__builtin_shufflevector(a, b, BYTES / sizeof(T), 0)); \
  }
#define INTEGER(V, T, BYTES) \
  COMMON(V, T, BYTES) \
  NOINLINE static void test_##V(void) { \
    V a, b; \
    FILL(a, 1234567); FILL(b, -91); \
    common_##V(a, b); \
    MIX(a / ((b | 2) & ~1)), MIX(a % 7), MIX((a & b) | (~a ^ b)), MIX(a << 3), MIX(a >> 2), MIX(a >> (b & 7)), MIX(a << (b & 7)); \
    MIX(__builtin_convertvector(a, float __attribute__((vector_size(BYTES / sizeof(T) * 4))))); \
    MIX(__builtin_convertvector(a, short __attribute__((vector_size(BYTES / sizeof(T) * 2))))); \
    report(#V, "operators"); \
  }
#define FLOATING(V, T, BYTES) \
  COMMON(V, T, BYTES) \
  NOINLINE static void test_##V(void) { \
    V a, b; \
    FILL(a, 12.25); FILL(b, -9.1); \
    common_##V(a, b); \
    MIX(a / b), MIX((char __attribute__((vector_size(BYTES))))a + 1); \
    MIX(__builtin_convertvector(a, long __attribute__((vector_size(BYTES / sizeof(T) * 8))))); \
    MIX(__builtin_convertvector(a, double __attribute__((vector_size(BYTES / sizeof(T) * 8))))); \
    report(#V, "operators"); \
  }

INTEGER(i8x2, int8_t, 2) INTEGER(u8x8, uint8_t, 8) INTEGER(i8x16, int8_t, 16) INTEGER(i16x2, int16_t, 4)
INTEGER(u16x8, uint16_t, 16) INTEGER(i32x2, int32_t, 8) INTEGER(u32x4, uint32_t, 16) INTEGER(i32x8, int32_t, 32)
INTEGER(u64x1, uint64_t, 8) INTEGER(i64x2, int64_t, 16) INTEGER(u64x8, uint64_t, 64) INTEGER(i128x2, __int128, 32)
FLOATING(f32x2, float, 8) FLOATING(f32x4, float, 16) FLOATING(f32x16, float, 64) FLOATING(f64x4, double, 32)

int main(void) {
  test_i8x2(), test_u8x8(), test_i8x16(), test_i16x2(), test_u16x8(), test_i32x2(), test_u32x4(), test_i32x8();
  test_u64x1(), test_i64x2(), test_u64x8(), test_i128x2(), test_f32x2(), test_f32x4(), test_f32x16(), test_f64x4();
  SHOW((long)(i32x2){HIDE(1), 2});
  SHOW((__int128)(f32x4){1, 2, HIDE(3), 4} >> 64);
}
