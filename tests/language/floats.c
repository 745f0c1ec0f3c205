// flags: -ffp-contract=off -fno-math-errno
// Every floating type: arithmetic, comparisons with NaN, conversions, classes, and the builtins.
#include "show.h"
#include <complex.h>
#include <float.h>
#include <math.h>

typedef long double extended;
static volatile extended edges[] = {
    0.0, -0.0, 1, -1.5, 2.5, 0.1L, 255.5, 65504, 1e-7, 1e-40, 3e9, -7e18, 1e19, 1e30, 1e-310, INFINITY, -INFINITY, NAN};

#define MIX(T, value) ({ T v = (value); v != v ? mix(1) : mix_bytes(&v, sizeof v == sizeof(extended) ? BYTES : sizeof v); })
#define PAIRS(T, condition, action) \
  for (int i = 0; i < COUNT(edges); i++) \
    for (int j = 0; j < COUNT(edges); j++) { \
      T a = edges[i], b = edges[j]; \
      if (condition) action; \
    } \
  report(#T, #action);

#define TEST(T, SIGNIFICANT_BYTES) \
  NOINLINE static T passed_##T(T a, int gap, T b) { return gap ? a - b : a; } \
  NOINLINE static void test_##T(void) { \
    enum { BYTES = SIGNIFICANT_BYTES }; \
    PAIRS(T, 1, (MIX(T, a + b), MIX(T, a * b), MIX(T, a / b), MIX(T, passed_##T(-a, 1, b)), MIX(T, a < b ? a : b))) \
    PAIRS(T, 1, mix((a < b) + 2 * (a <= b) + 4 * (a == b) + 8 * (a != b) + 16 * !(a > b) + 32 * !(a >= b))) \
    PAIRS(T, 1, mix(__builtin_isunordered(a, b) + 2 * __builtin_islessgreater(a, b))) \
    PAIRS(T, j == 0, mix(__builtin_fpclassify(0, 1, 2, 3, 4, a) + 8 * __builtin_isinf_sign(a))) \
    PAIRS(T, j == 0, mix(__builtin_isnormal(a) + 2 * __builtin_isfinite(a) + 4 * !__builtin_signbit(a))) \
    PAIRS(T, j == 0, (MIX(float, a), MIX(double, a), MIX(_Float16, a))) \
    PAIRS(T, j == 0 && a > -1 && a < 256, mix((uint8_t)a + (short)a + (_Bool)a)) \
    PAIRS(T, j == 0 && a > -1 && a < 4e9, mix((unsigned)a)) \
    PAIRS(T, j == 0 && a > -9e18 && a < 9e18, mix((int64_t)a)) \
    PAIRS(T, j == 0 && a > -1 && a < 1.8e19, mix((uint64_t)a)) \
    PAIRS(T, j == 0 && a > -1e35 && a < 1e35, mix((__int128)a >> 40)) \
    for (uint64_t n = HIDE(1); n < UINT64_MAX - 1; n = 2 * n + 1) \
      MIX(T, n), MIX(T, ~n), MIX(T, (int64_t)~n), MIX(T, (unsigned)n), MIX(T, (int8_t)n), MIX(T, (__int128)n * -77); \
    report(#T, "from integers"); \
  }

TEST(float, 4) TEST(double, 8) TEST(extended, 10) TEST(_Float16, 2) TEST(__float128, 16)

#define LIBRARY(T, f) \
  PAIRS(T, j == 0, (MIX(T, sqrt##f(a)), MIX(T, fabs##f(a)), MIX(T, floor##f(a)), MIX(T, ceil##f(a)))) \
  PAIRS(T, j == 0, (MIX(T, trunc##f(a)), MIX(T, rint##f(a)), MIX(T, round##f(a)), MIX(T, nearbyint##f(a)))) \
  PAIRS(T, a != b, (MIX(T, fmin##f(a, b)), MIX(T, fmax##f(a, b)), MIX(T, copysign##f(a, b)), MIX(T, fmod##f(a, b)))) \
  PAIRS(T, 1, (MIX(T, fma##f(a, b, a)), MIX(T, pow##f(a, b)), MIX(T, ldexp##f(a, j)), MIX(T, exp##f(a)))) \
  PAIRS(T, j == 0 && fabs##f(a) < 1e9, (MIX(T, frexp##f(a, &exponent)), mix(exponent), mix(lround##f(a) + lrint##f(a))))

static void library(void) {
  enum { BYTES = 10 };
  int exponent;
  LIBRARY(float, f) LIBRARY(double, ) LIBRARY(extended, l)
}

#define COMPLEX(name, T) \
  NOINLINE static _Complex T name(_Complex T a, _Complex T b) { return a * b + ~a / b - a; }
COMPLEX(complex_float, float) COMPLEX(complex_double, double) COMPLEX(complex_extended, long double)
COMPLEX(complex_int, int) COMPLEX(complex_long, long)
#define SHOW_COMPLEX(value) (SHOW_FLOAT(__real__ value), SHOW_FLOAT(__imag__ value))

static const __float128 third = 1.0Q / 3;
static _Float16 halves[] = {1.5, -0.25, 65504};

int main(void) {
  test_float(), test_double(), test_extended(), test__Float16(), test___float128();
  library();
  SHOW_COMPLEX(complex_float(1 + 2 * I, HIDE(2) + 2 * I));
  SHOW_COMPLEX(complex_double(1 + 2 * I, HIDE(2) + 2 * I));
  SHOW_COMPLEX(complex_extended(1 + 2 * I, HIDE(2) + 2 * I));
  SHOW_COMPLEX(complex_int(8 + 16i, HIDE(2) + 2i));
  SHOW_COMPLEX(complex_long(8 + 16i, HIDE(2) + 2i));
  SHOW_FLOAT(cabs(HIDE(3) + 4 * I) + __builtin_powi(HIDE(1.5), HIDE(5)));
  SHOW_FLOAT((HIDE(third) - (long double)third) * halves[HIDE(1)]);
  SHOW_FLOAT(__builtin_copysignf128(__builtin_fabsf128(HIDE(-third)), -1));
  SHOW(FLT_ROUNDS);
}
