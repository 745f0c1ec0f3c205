/* Hashes fields of 1 to 8 bytes, rarely 100, whose lengths are known. */
#include "bench.h"

KERNEL void hash_fields(uint32_t *hashes, const unsigned char *bytes, const unsigned char *length, int fields) {
  for (int f = 0; f < fields; f++) {
    uint32_t hash = 5381;
    for (int k = 0; k < length[f]; k++) hash = hash * 33 + *bytes++;
    hashes[f] = hash;
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 300), fields = unknown(100000), total = 0;
  unsigned char *length = ARRAY(unsigned char, fields);
  for (int f = 0; f < fields; f++) total += length[f] = below(200) ? 1 + below(8) : 100;
  unsigned char *bytes = ARRAY(unsigned char, total);
  uint32_t *hashes = ARRAY(uint32_t, fields);
  for (int k = 0; k < total; k++) bytes[k] = below(256);
  while (rounds--) hash_fields(hashes, bytes, length, fields);
  check_bytes(hashes, fields * sizeof *hashes);
  return finish();
}
