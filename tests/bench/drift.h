/* Kernels that are trained on short counts and run on long ones, or the reverse: what a wrong profile costs.
   A program defines LONG_REF as 1 or 0, and `run`, which hands one loop its count. */
#include "bench.h"

static void run(unsigned *to, const unsigned *from, int count);

int main(int argc, char **argv) {
  int is_long = (argc > 1 && strcmp(argv[1], "train") == 0) != LONG_REF;
  int rounds = start(argc, argv, is_long ? 60 : 400), calls = 40000;
  unsigned *to = ARRAY(unsigned, 2048), *from = ARRAY(unsigned, 2048);
  unsigned short *counts = ARRAY(unsigned short, calls);
  for (int k = 0; k < 2048; k++) from[k] = below(1 << 20);
  for (int call = 0; call < calls; call++) counts[call] = is_long ? 200 + below(400) : SHORT_COUNT;
  while (rounds--)
    for (int call = 0; call < calls; call++) run(to + call % 64 * 16, from + call % 1000, counts[call]);
  check_bytes(to, 2048 * sizeof *to);
  return finish();
}
