/* Keeps the large values of rows of 0 to 7 entries. */
#include "bench.h"

KERNEL int keep(int *out, const int *values, const int *first, const int *limit, int rows) {
  int kept = 0;
  for (int r = 0; r < rows; r++)
    for (int k = first[r]; k < first[r + 1]; k++) {
      out[kept] = values[k];
      kept += values[k] > limit[r];
    }
  return kept;
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 300), rows = unknown(100000);
  int *first = ARRAY(int, rows + 1), *limit = ARRAY(int, rows);
  for (int r = 0; r < rows; r++) limit[r] = below(100), first[r + 1] = first[r] + (below(300) ? below(8) : 100);
  int *values = ARRAY(int, first[rows]), *out = ARRAY(int, first[rows] + 1);
  for (int k = 0; k < first[rows]; k++) values[k] = below(100);
  while (rounds--) check(keep(out, values, first, limit, rows));
  check_bytes(out, 1000 * sizeof *out);
  return finish();
}
