/* Scales each channel of interleaved samples. There are 3 channels. */
#include "bench.h"

KERNEL void apply(float *samples, const float *gain, const float *bias, size_t frames, size_t channels) {
  for (size_t f = 0; f < frames; f++)
    for (size_t c = 0; c < channels; c++) samples[f * channels + c] = samples[f * channels + c] * gain[c] + bias[c];
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 80000), frames = unknown(2000), channels = unknown(3);
  float *samples = ARRAY(float, frames * channels), *gain = ARRAY(float, channels), *bias = ARRAY(float, channels);
  for (int c = 0; c < channels; c++) gain[c] = 0.5f + below(100) / 256.0f, bias[c] = 1 + below(10);
  while (rounds--) apply(samples, gain, bias, frames, channels);
  check_bytes(samples, frames * channels * sizeof *samples);
  return finish();
}
