/* A convolution written for any number of taps, and used with 5. */
#include "bench.h"

KERNEL void convolve(float *out, const float *in, int length, const float *taps, int count) {
  for (int i = 0; i < length; i++) {
    float sum = 0;
    for (int t = 0; t < count; t++) sum += in[i + t] * taps[t];
    out[i] = sum;
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 60000), length = unknown(2000), count = unknown(5);
  float *in = ARRAY(float, length + count), *out = ARRAY(float, length), *taps = ARRAY(float, count);
  for (int k = 0; k < length + count; k++) in[k] = below(1000) / 9.0f;
  for (int t = 0; t < count; t++) taps[t] = below(100) / 50.0f;
  while (rounds--) convolve(out, in, length, taps, count);
  check_bytes(out, length * sizeof *out);
  return finish();
}
