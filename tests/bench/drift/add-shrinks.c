#define LONG_REF 0
#define SHORT_COUNT 3
#include "drift.h"

KERNEL static void run(unsigned *to, const unsigned *from, int count) {
  for (int k = 0; k < count; k++) to[k] += from[k];
}
