#define LONG_REF 0
#define SHORT_COUNT (3 + below(10))
#include "drift.h"

KERNEL static void run(unsigned *to, const unsigned *from, int count) {
  for (int k = 0; k < count; k++) ((uint8_t *)to)[k] = ((const uint8_t *)from)[k] ^ 0x5a;
}
