/* Filters an image with a square kernel of any side, which is 3. */
#include "bench.h"

KERNEL void filter(uint8_t *out, const uint8_t *in, int width, int height, const int *weight, int side) {
  for (int y = 0; y + side <= height; y++)
    for (int x = 0; x + side <= width; x++) {
      int sum = 0;
      for (int dy = 0; dy < side; dy++)
        for (int dx = 0; dx < side; dx++) sum += in[(y + dy) * width + x + dx] * weight[dy * side + dx];
      out[y * width + x] = sum >> 6;
    }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 2500), width = unknown(200), height = unknown(100), side = unknown(3);
  uint8_t *in = ARRAY(uint8_t, width * height), *out = ARRAY(uint8_t, width * height);
  int *weight = ARRAY(int, side * side);
  for (int k = 0; k < width * height; k++) in[k] = below(256);
  for (int k = 0; k < side * side; k++) weight[k] = below(8);
  while (rounds--) filter(out, in, width, height, weight, side);
  check_bytes(out, width * height);
  return finish();
}
