/* Adds short spans of 1 to 8 samples, rarely 200, into a mix at scattered places. */
#include "bench.h"

typedef struct { int at, from, length; } Span;

KERNEL void mix(float *out, const float *samples, const Span *spans, int count, float gain) {
  for (int s = 0; s < count; s++) {
    Span span = spans[s];
    for (int k = 0; k < span.length; k++) out[span.at + k] += gain * samples[span.from + k];
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 400), count = unknown(80000);
  float *out = ARRAY(float, 4400), *samples = ARRAY(float, 2400);
  Span *spans = ARRAY(Span, count);
  for (int k = 0; k < 2400; k++) samples[k] = below(200) / 16.0f - 6;
  for (int s = 0; s < count; s++) {
    spans[s].at = below(4096);
    spans[s].from = below(2048);
    spans[s].length = below(250) ? 1 + below(8) : 200;
  }
  while (rounds--) mix(out, samples, spans, count, 0.125f);
  check_bytes(out, 4400 * sizeof *out);
  return finish();
}
