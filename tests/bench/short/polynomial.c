/* Evaluates a polynomial of any degree, which is 4, at many points. */
#include "bench.h"

KERNEL void evaluate(double *y, const double *x, int count, const double *coefficient, int degree) {
  for (int i = 0; i < count; i++) {
    double value = coefficient[degree];
    for (int d = degree - 1; d >= 0; d--) value = value * x[i] + coefficient[d];
    y[i] = value;
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 100000), count = unknown(1000), degree = unknown(4);
  double *x = ARRAY(double, count), *y = ARRAY(double, count), *coefficient = ARRAY(double, degree + 1);
  for (int i = 0; i < count; i++) x[i] = below(1000) / 999.0;
  for (int d = 0; d <= degree; d++) coefficient[d] = below(100) / 7.0;
  while (rounds--) evaluate(y, x, count, coefficient, degree);
  check_bytes(y, count * sizeof *y);
  return finish();
}
