/* A transposition out of place: one side is walked by column in either order, so it wants tiles. */
#include "bench.h"

KERNEL void transpose(float *to, const float *from, size_t height, size_t width) {
  for (size_t y = 0; y < height; y++)
    for (size_t x = 0; x < width; x++) to[x * height + y] = from[y * width + x];
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 30), height = unknown(1280), width = unknown(1600);
  float *a = ARRAY(float, height * width), *b = ARRAY(float, height * width);
  for (int k = 0; k < height * width; k++) a[k] = below(1000);
  while (rounds--) transpose(b, a, height, width), b[below(height * width)] += 1, transpose(a, b, width, height);
  check_bytes(b, height * width * sizeof *b);
  return finish();
}
