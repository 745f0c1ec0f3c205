/* A layer of 8-bit weights whose inputs may have any length, which is 24. */
#include "bench.h"

KERNEL void layer(int32_t *out, const int8_t *weights, const int8_t *in, int outputs, int inputs) {
  for (int o = 0; o < outputs; o++) {
    int32_t sum = 0;
    for (int i = 0; i < inputs; i++) sum += weights[o * inputs + i] * in[i];
    out[o] = sum > 0 ? sum : 0;
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 200000), outputs = unknown(256), inputs = unknown(24);
  int8_t *weights = ARRAY(int8_t, outputs * inputs), *in = ARRAY(int8_t, inputs + 64);
  int32_t *out = ARRAY(int32_t, outputs);
  for (int k = 0; k < outputs * inputs; k++) weights[k] = below(255) - 127;
  for (int k = 0; k < inputs + 64; k++) in[k] = below(255) - 127;
  while (rounds--) layer(out, weights, in + rounds % 64, outputs, inputs);
  check_bytes(out, outputs * sizeof *out);
  return finish();
}
