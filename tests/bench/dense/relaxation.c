/* Gauss and Seidel's sweeps over a grid, in place: each point waits for its left neighbour, so it wants a wavefront. */
#include "bench.h"

enum { PITCH = 520 };

KERNEL void relax(double grid[][PITCH], int n, int steps) {
  for (int step = 0; step < steps; step++)
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++)
        grid[i][j] = (grid[i - 1][j] + grid[i][j - 1] + grid[i][j] + grid[i][j + 1] + grid[i + 1][j]) / 5;
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 10), n = unknown(500);
  double(*grid)[PITCH] = (void *)ARRAY(double, n * PITCH);
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) grid[i][j] = below(1000);
  while (rounds--) relax(grid, n, unknown(20));
  check_bytes(grid, n * sizeof *grid);
  return finish();
}
