#define LONG_REF 0
#define SHORT_COUNT (1 + below(6))
#include "drift.h"

KERNEL static void run(unsigned *to, const unsigned *from, int count) {
  unsigned value = *from;
  for (int k = 0; k < count; k++) to[k] = value + k;
}
