/* The largest value in each window of any side, which is 2. */
#include "bench.h"

KERNEL void pool(float *out, const float *in, int rows, int columns, int side) {
  for (int y = 0; y < rows; y++)
    for (int x = 0; x < columns; x++) {
      float best = -1e30f;
      for (int dy = 0; dy < side; dy++)
        for (int dx = 0; dx < side; dx++) {
          float value = in[(y * side + dy) * columns * side + x * side + dx];
          if (value > best) best = value;
        }
      out[y * columns + x] = best;
    }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 60000), rows = unknown(32), columns = unknown(48), side = unknown(2);
  float *in = ARRAY(float, rows * columns * side * side), *out = ARRAY(float, rows * columns);
  for (int k = 0; k < rows * columns * side * side; k++) in[k] = below(1000) / 7.0f;
  while (rounds--) pool(out, in, rows, columns, side);
  check_bytes(out, rows * columns * sizeof *out);
  return finish();
}
