/* libdeflate: a greedy, a lazy and a near-optimal coder, the decoder and the checksum. */
#include "bench.h"
#include "real/text.h"
#include "libdeflate.h"

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 10), size = 1000000;
  char *text = (char *)make_text(size), *packed = ARRAY(char, 2 * size), *back = ARRAY(char, size);
  struct libdeflate_decompressor *decoder = libdeflate_alloc_decompressor();
  static const int levels[] = {2, 6, 10};
  while (rounds--)
    for (int k = 0; k < 3; k++) {
      struct libdeflate_compressor *coder = libdeflate_alloc_compressor(levels[k]);
      size_t part = levels[k] > 9 ? size / 4 : size, packed_size = libdeflate_gzip_compress(coder, text, part, packed, 2 * size);
      for (int again = 0; again < 3; again++) check(libdeflate_gzip_decompress(decoder, packed, packed_size, back, part, NULL));
      check_bytes(packed + packed_size - 8, 8), check(packed_size), check(libdeflate_adler32(1, back, part));
      libdeflate_free_compressor(coder);
    }
  return finish();
}
