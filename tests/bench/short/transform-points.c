/* Multiplies points of any dimension by one matrix. The dimension is 3. */
#include "bench.h"

KERNEL void transform(double *out, const double *points, const double *matrix, int count, int dimension) {
  for (int p = 0; p < count; p++)
    for (int row = 0; row < dimension; row++) {
      double sum = 0;
      for (int k = 0; k < dimension; k++) sum += matrix[row * dimension + k] * points[p * dimension + k];
      out[p * dimension + row] = sum;
    }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 80000), count = unknown(500), dimension = unknown(3);
  double *points = ARRAY(double, count * dimension), *out = ARRAY(double, count * dimension);
  double *matrix = ARRAY(double, dimension * dimension);
  for (int k = 0; k < count * dimension; k++) points[k] = below(1000) / 7.0;
  for (int k = 0; k < dimension * dimension; k++) matrix[k] = below(100) / 30.0;
  while (rounds--) transform(out, points, matrix, count, dimension);
  check_bytes(out, count * dimension * sizeof *out);
  return finish();
}
