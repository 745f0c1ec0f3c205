#define LONG_REF 0
#define SHORT_COUNT (1 + below(8))
#include "drift.h"

KERNEL static void run(unsigned *to, const unsigned *from, int count) {
  unsigned sum = 0;
  for (int k = 0; k < count; k++) sum += from[k];
  *to += sum;
}
