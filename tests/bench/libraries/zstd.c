/* Zstandard: a fast, a lazy and an optimal coder, and the decoder. */
#include "bench.h"
#include "real/text.h"
#include "zstd.h"

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 10), size = 1000000;
  char *text = (char *)make_text(size), *packed = ARRAY(char, 2 * size), *back = ARRAY(char, size);
  static const int levels[] = {1, 3, 7, 16};
  while (rounds--)
    for (int k = 0; k < 4; k++) {
      size_t part = levels[k] > 9 ? size / 8 : size, packed_size = ZSTD_compress(packed, 2 * size, text, part, levels[k]);
      for (int again = 0; again < 3; again++) check(ZSTD_decompress(back, size, packed, packed_size));
      check(packed_size), check(memcmp(text, back, part) == 0);
    }
  return finish();
}
