/* Jacobi's iteration between two grids, with the time loop around both sweeps: the peers vectorize it well. */
#include "bench.h"

KERNEL void evolve(int steps, int n, double *a, double *b) {
  for (int t = 0; t < steps; t++) {
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++)
        b[i * n + j] = 0.25 * (a[i * n + j - 1] + a[i * n + j + 1] + a[(i - 1) * n + j] + a[(i + 1) * n + j]);
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++)
        a[i * n + j] = 0.25 * (b[i * n + j - 1] + b[i * n + j + 1] + b[(i - 1) * n + j] + b[(i + 1) * n + j]);
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 20), n = unknown(450);
  double *a = ARRAY(double, n * n), *b = ARRAY(double, n * n);
  for (int k = 0; k < n * n; k++) a[k] = b[k] = below(1000);
  while (rounds--) evolve(unknown(50), n, a, b);
  check_bytes(a, n * n * sizeof *a);
  return finish();
}
