/* Run-length decoding of bytes: runs of 1 to 12, and rarely of 200. */
#include "bench.h"

KERNEL uint8_t *expand(uint8_t *out, const uint8_t *code, int runs) {
  while (runs--) {
    int length = *code++;
    uint8_t byte = *code++;
    while (length--) *out++ = byte;
  }
  return out;
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 300), runs = unknown(100000), total = 0;
  uint8_t *code = ARRAY(uint8_t, 2 * runs);
  for (int r = 0; r < runs; r++) total += code[2 * r] = below(200) ? 1 + below(12) : 200, code[2 * r + 1] = below(256);
  uint8_t *out = ARRAY(uint8_t, total);
  while (rounds--) expand(out, code, runs);
  check_bytes(out, total);
  return finish();
}
