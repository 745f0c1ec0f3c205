/* The covariance matrix of a table with one row for each observation: sums that run down two columns. */
#include "bench.h"

KERNEL void covariance(int rows, int columns, double *table, double *mean, double *out) {
  for (int c = 0; c < columns; c++) {
    double sum = 0;
    for (int r = 0; r < rows; r++) sum += table[r * columns + c];
    mean[c] = sum / rows;
  }
  for (int a = 0; a < columns; a++)
    for (int b = a; b < columns; b++) {
      double sum = 0;
      for (int r = 0; r < rows; r++) sum += (table[r * columns + a] - mean[a]) * (table[r * columns + b] - mean[b]);
      out[a * columns + b] = out[b * columns + a] = sum / (rows - 1);
    }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 5), rows = unknown(700), columns = unknown(420);
  double *table = ARRAY(double, rows * columns), *mean = ARRAY(double, columns), *out = ARRAY(double, columns * columns);
  for (int k = 0; k < rows * columns; k++) table[k] = below(1000) / 9.0;
  while (rounds--) covariance(rows, columns, table, mean, out);
  check_bytes(out, columns * columns * sizeof *out);
  return finish();
}
