/* The loudest of 1 to 16 samples of 16 bits, rarely of 400. */
#include "bench.h"

KERNEL void peaks(short *peak, const short *samples, const int *first, int windows) {
  for (int w = 0; w < windows; w++) {
    short best = -32768;
    for (int k = first[w]; k < first[w + 1]; k++)
      if (samples[k] > best) best = samples[k];
    peak[w] = best;
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 300), windows = unknown(80000);
  int *first = ARRAY(int, windows + 1);
  for (int w = 0; w < windows; w++) first[w + 1] = first[w] + (below(200) ? 1 + below(16) : 400);
  short *samples = ARRAY(short, first[windows]), *peak = ARRAY(short, windows);
  for (int k = 0; k < first[windows]; k++) samples[k] = below(60000) - 30000;
  while (rounds--) peaks(peak, samples, first, windows);
  check_bytes(peak, windows * sizeof *peak);
  return finish();
}
