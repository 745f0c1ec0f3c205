/* y = transpose(A) * (A * x), as an iterative least-squares solver computes it: one walk by rows, one by columns. */
#include "bench.h"

KERNEL void apply(long rows, long columns, const double *a, const double *x, double *between, double *y) {
  for (long i = 0; i < rows; i++) {
    const double *row = a + i * columns;
    between[i] = 0;
    for (long j = 0; j < columns; j++) between[i] += row[j] * x[j];
  }
  for (long j = 0; j < columns; j++) {
    y[j] = 0;
    for (long i = 0; i < rows; i++) y[j] += a[i * columns + j] * between[i];
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 400), rows = unknown(650), columns = unknown(550);
  double *a = ARRAY(double, rows * columns), *x = ARRAY(double, columns), *y = ARRAY(double, columns);
  double *between = ARRAY(double, rows);
  for (int k = 0; k < rows * columns; k++) a[k] = below(100) / 37.0;
  while (rounds--) {
    x[below(columns)] += 1.5;
    apply(rows, columns, a, x, between, y);
    check_bytes(y, 64 * sizeof *y);
  }
  return finish();
}
