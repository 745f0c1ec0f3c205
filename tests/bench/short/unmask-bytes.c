/* Toggles the bytes of records of 1 to 12 bytes in place, rarely of 200. */
#include "bench.h"

KERNEL void unmask(uint8_t *bytes, const uint8_t *sizes, const uint8_t *keys, int records) {
  for (int r = 0; r < records; r++) {
    int size = sizes[r];
    uint8_t key = keys[r];
    for (int k = 0; k < size; k++) bytes[k] ^= key;
    bytes += size + 4;
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 301), records = unknown(100000), total = 0;
  uint8_t *sizes = ARRAY(uint8_t, records), *keys = ARRAY(uint8_t, records);
  for (int r = 0; r < records; r++) keys[r] = below(256), total += 4 + (sizes[r] = below(200) ? 1 + below(12) : 200);
  uint8_t *bytes = ARRAY(uint8_t, total);
  while (rounds--) unmask(bytes, sizes, keys, records);
  check_bytes(bytes, total);
  return finish();
}
