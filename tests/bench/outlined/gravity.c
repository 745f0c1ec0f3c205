/* The pull of all bodies on each: much arithmetic on little memory. `small` has too few bodies for threads. */
#include "bench.h"

KERNEL void pull(float *force, const float *x, const float *y, int n) {
  for (int i = 0; i < n; i++) {
    float sum = 0;
    for (int j = 0; j < n; j++) {
      float dx = x[j] - x[i], dy = y[j] - y[i];
      sum += dx / (dx * dx + dy * dy + 1);
    }
    force[i] = sum;
  }
}

int main(int argc, char **argv) {
  int is_small = argc > 1 && strcmp(argv[1], "small") == 0;
  int rounds = start(argc, argv, is_small ? 250000 : 15), n = unknown(is_small ? 24 : 16000);
  float *force = ARRAY(float, n), *x = ARRAY(float, n), *y = ARRAY(float, n);
  for (int k = 0; k < n; k++) x[k] = below(1000), y[k] = below(1000);
  while (rounds--) pull(force, x, y, n);
  check_bytes(force, n * sizeof *force);
  return finish();
}
