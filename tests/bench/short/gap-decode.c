/* Turns the gaps of posting lists of 1 to 8 entries, rarely 300, into positions. */
#include "bench.h"

KERNEL void decode(uint32_t *out, const uint16_t *gaps, const int *sizes, int lists) {
  for (int l = 0; l < lists; l++) {
    int size = sizes[l];
    uint32_t position = 0;
    for (int k = 0; k < size; k++) out[k] = position += gaps[k];
    out += size, gaps += size;
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 300), lists = unknown(100000), total = 0;
  int *sizes = ARRAY(int, lists);
  for (int l = 0; l < lists; l++) total += sizes[l] = below(300) ? 1 + below(8) : 300;
  uint16_t *gaps = ARRAY(uint16_t, total);
  uint32_t *out = ARRAY(uint32_t, total);
  for (int k = 0; k < total; k++) gaps[k] = below(1000);
  while (rounds--) decode(out, gaps, sizes, lists);
  check_bytes(out, total * sizeof *out);
  return finish();
}
