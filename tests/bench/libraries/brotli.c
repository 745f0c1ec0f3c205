/* Brotli: three qualities of the coder, and the decoder. */
#include "bench.h"
#include "real/text.h"
#include "brotli/decode.h"
#include "brotli/encode.h"

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 10), size = 500000;
  uint8_t *text = make_text(size), *packed = ARRAY(uint8_t, 2 * size), *back = ARRAY(uint8_t, size);
  static const int qualities[] = {1, 5, 10};
  while (rounds--)
    for (int k = 0; k < 3; k++) {
      size_t part = qualities[k] > 9 ? size / 16 : size, packed_size = 2 * size, back_size = size;
      check(BrotliEncoderCompress(qualities[k], 20, BROTLI_MODE_TEXT, part, text, &packed_size, packed));
      for (int again = 0; again < 3; again++) check(BrotliDecoderDecompress(packed_size, packed, &back_size, back));
      check(packed_size), check(memcmp(text, back, part) == 0);
    }
  return finish();
}
