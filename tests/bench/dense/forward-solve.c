/* Forward substitution with a lower triangular matrix: each unknown is a sum over those before it. */
#include "bench.h"

KERNEL void solve(unsigned n, const double *lower, const double *b, double *x) {
  for (unsigned long i = 0; i < n; i++) {
    double rest = b[i];
    for (unsigned long j = 0; j < i; j++) rest -= lower[i * n + j] * x[j];
    x[i] = rest / lower[i * n + i];
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 2500), n = unknown(450);
  double *lower = ARRAY(double, n * n), *b = ARRAY(double, n), *x = ARRAY(double, n);
  for (int k = 0; k < n * n; k++) lower[k] = below(100) / 50.0 + (k % (n + 1) == 0 ? n : 0);
  while (rounds--) b[below(n)] += 3, solve(n, lower, b, x), check_bytes(x + n - 1, sizeof *x);
  return finish();
}
