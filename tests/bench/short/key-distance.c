/* The number of bytes in which two keys differ. Keys have 8 or 16 bytes, and rarely any length up to 60. */
#include "bench.h"

KERNEL int distance(const uint8_t *a, const uint8_t *b, size_t length) {
  int different = 0;
  for (size_t k = 0; k < length; k++) different += a[k] != b[k];
  return different;
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 1500), count = unknown(30000);
  uint8_t *keys = ARRAY(uint8_t, count + 200), *lengths = ARRAY(uint8_t, count);
  for (int k = 0; k < count + 200; k++) keys[k] = below(3);
  for (int k = 0; k < count; k++) lengths[k] = below(50) ? 8 << below(2) : below(61);
  while (rounds--) {
    int total = 0;
    for (int k = 0; k < count; k++) total += distance(keys + k, keys + k + 100, lengths[k]);
    check(total);
  }
  return finish();
}
