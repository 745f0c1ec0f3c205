/* A convolution of several channels with a long filter: the order of each sum keeps its own loop from vectors. */
#include "bench.h"

KERNEL void convolve(float *out, const float *in, const float *taps, int channels, int length, int order) {
  for (int channel = 0; channel < channels; channel++, in += length + order, out += length)
    for (int t = 0; t < length; t++) {
      float sum = 0;
      for (int tap = 0; tap < order; tap++) sum += taps[tap] * in[t + order - tap];
      out[t] = sum;
    }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 150), channels = unknown(6), length = unknown(8000), order = unknown(63);
  float *in = ARRAY(float, channels * (length + order)), *out = ARRAY(float, channels * length);
  float *taps = ARRAY(float, order);
  for (int k = 0; k < channels * (length + order); k++) in[k] = below(2000) / 16.0f;
  while (rounds--) taps[below(order)] += 0.125f, convolve(out, in, taps, channels, length, order);
  check_bytes(out, channels * length * sizeof *out);
  return finish();
}
