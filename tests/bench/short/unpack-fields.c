/* Reads little-endian fields of 1 to 4 bytes, whose lengths come in a stream of their own. */
#include "bench.h"

KERNEL void unpack(uint32_t *values, const uint8_t *bytes, const uint8_t *lengths, int count) {
  for (int n = 0; n < count; n++) {
    int length = lengths[n];
    uint32_t value = 0;
    for (int k = 0; k < length; k++) value |= (uint32_t)bytes[k] << 8 * k;
    values[n] = value;
    bytes += length;
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 500), count = unknown(100000);
  uint8_t *lengths = ARRAY(uint8_t, count), *bytes = ARRAY(uint8_t, 4 * count);
  uint32_t *values = ARRAY(uint32_t, count);
  for (int n = 0; n < count; n++) lengths[n] = 1 + below(4);
  for (int k = 0; k < 4 * count; k++) bytes[k] = below(256);
  while (rounds--) unpack(values, bytes, lengths, count);
  check_bytes(values, count * sizeof *values);
  return finish();
}
