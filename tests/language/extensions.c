// reference: clang
// flags: -std=gnu23 -ffp-contract=off
// C23, and what only Clang has.
#include "show.h"
#include <math.h>

typedef float float3 __attribute__((ext_vector_type(3)));
typedef int int4 __attribute__((ext_vector_type(4)));
typedef bool bool8 __attribute__((ext_vector_type(8)));
typedef _Float16 half4 __attribute__((ext_vector_type(4)));

static half4 halves = {1, 2.5, -3, 0.1};
__attribute__((overloadable)) static int kind(int) { return 1; }
__attribute__((overloadable)) static int kind(double) { return 2; }
__attribute__((target_clones("avx2", "default"))) int cloned(int n) { return n * n; }
NOINLINE static float3 cross(float3 a, float3 b) { return a.yzx * b.zxy - a.zxy * b.yzx; }
static int count(...) { return 3; }

int main() {
  constexpr auto limit = 0b1'0000;
  enum small : unsigned char { LAST = 255 } last = HIDE(LAST);
  SHOW(limit + last + kind(1) + kind(1.) + cloned(HIDE(5)) + count(1, nullptr));

  SHOW_FLOAT(cross((float3){1, HIDE(2), 3}, (float3){4, 5, 7}).y);
  int4 v = {HIDE(-7), INT_MAX, 3, 0};
  v.hi = v.even > 0 ? v.lo : v.odd;
  SHOW(__builtin_reduce_xor(v) + (long)__builtin_reduce_min(v)), SHOW(__builtin_elementwise_add_sat(v, v).y);
  SHOW(__builtin_elementwise_abs(v).x + __builtin_elementwise_bitreverse(v).y + __builtin_elementwise_max(v, -v).x);
  bool8 flags = __builtin_bit_cast(bool8, (unsigned char)HIDE(0x22));
  SHOW(__builtin_bit_cast(unsigned char, ~flags) + flags[HIDE(5)]);

  halves = halves * halves + (_Float16)HIDE(0.5);
  SHOW_FLOAT(halves.w), SHOW((halves > 2).y), SHOW_FLOAT(__builtin_fabsf16(-halves.z));

  SHOW(__builtin_bitreverse32(HIDE(6)) + __builtin_rotateleft16(HIDE(0x8001), 3) + __builtin_clzg(HIDE(0u), 9));
  unsigned long carry;
  SHOW(__builtin_addcl(HIDE(-1ul), 5, 1, &carry)), SHOW(carry);
  _Alignas(64) char buffer[128];
  __builtin_memset_inline(buffer, 7, 100), __builtin_nontemporal_store(1, buffer);
  SHOW((char *)__builtin_align_up(buffer + HIDE(1), 32) - buffer + buffer[0] + buffer[99]);
  SHOW(__builtin_issubnormal(HIDE(1e-310)) + __builtin_issignaling(HIDE(__builtin_nans(""))) * 2);
  SHOW(__builtin_readcyclecounter() > 0);
  __builtin_assume(limit > 0);
}
