/* Doolittle's LU factorization in place, row by row: triangular bounds, and sums that run down a column. */
#include "bench.h"

KERNEL void factor(int n, double m[n][n]) {
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < i; j++) {
      for (int k = 0; k < j; k++) m[i][j] -= m[i][k] * m[k][j];
      m[i][j] /= m[j][j];
    }
    for (int j = i; j < n; j++)
      for (int k = 0; k < i; k++) m[i][j] -= m[i][k] * m[k][j];
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 8), n = unknown(500);
  double *m = ARRAY(double, n * n);
  while (rounds--) {
    for (int k = 0; k < n * n; k++) m[k] = below(100) / 50.0 + (k % (n + 1) == 0 ? 2 * n : 0);
    factor(n, (void *)m);
    check_bytes(m + n * (n - 8), 8 * n * sizeof *m);
  }
  return finish();
}
