// flags: -frounding-math
// Rounding modes and floating-point exceptions.
#include "show.h"
#include <fenv.h>
#include <math.h>

static volatile double one = 1, three = 3;

int main(void) {
  static const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST};
  for (int i = 0; i < COUNT(modes); i++) {
    fesetround(modes[i]);
    SHOW_FLOAT(one / three), SHOW_FLOAT((float)(-one / three)), SHOW_FLOAT((long double)one / 3 + 1);
    SHOW_FLOAT(rint(one / three)), SHOW_FLOAT((double)HIDE(LONG_MAX - 1)), SHOW(one < three), SHOW((int)three);
  }
  feclearexcept(FE_ALL_EXCEPT);
  SHOW_FLOAT(one / (three - 3));
  SHOW(fetestexcept(FE_ALL_EXCEPT) == FE_DIVBYZERO);
}
