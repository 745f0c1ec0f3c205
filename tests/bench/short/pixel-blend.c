/* Blends two images of any number of channels, which is 4. */
#include "bench.h"

KERNEL void blend(uint8_t *out, const uint8_t *top, const uint8_t *bottom, const uint8_t *alpha, int pixels, int channels) {
  for (int p = 0; p < pixels; p++)
    for (int c = 0; c < channels; c++)
      out[p * channels + c] = (top[p * channels + c] * alpha[p] + bottom[p * channels + c] * (255 - alpha[p])) >> 8;
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 20000), pixels = unknown(4096), channels = unknown(4), size = pixels * channels;
  uint8_t *top = ARRAY(uint8_t, size), *bottom = ARRAY(uint8_t, size), *out = ARRAY(uint8_t, size);
  uint8_t *alpha = ARRAY(uint8_t, pixels);
  for (int k = 0; k < size; k++) top[k] = below(256), bottom[k] = below(256), alpha[k / channels] = below(256);
  while (rounds--) blend(out, top, bottom, alpha, pixels, channels);
  check_bytes(out, size);
  return finish();
}
