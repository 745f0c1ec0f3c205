/* Dear work on some of the elements. Where they are `rare` a branch skips it, and where they are `mixed` vectors win. */
#include "bench.h"

KERNEL void soften(double *out, const double *in, double limit, int n) {
  for (int k = 0; k < n; k++) {
    double x = in[k];
    if (x > limit) x = 1 / (1 + 2 / (x + 3 / (x + 4 / (x + 5 / (x + 6 / (x + 7 / x))))));
    out[k] = x;
  }
}

int main(int argc, char **argv) {
  int is_rare = argc > 1 && strcmp(argv[1], "rare") == 0;
  int rounds = start(argc, argv, is_rare ? 10000 : 3000), n = unknown(40000);
  double *out = ARRAY(double, n), *in = ARRAY(double, n);
  for (int k = 0; k < n; k++) in[k] = below(1000);
  while (rounds--) soften(out, in, is_rare ? 998 : 499, n);
  check_bytes(out, n * sizeof *out);
  return finish();
}
