/* The Hamming distance between signatures of any number of words, which is 4. */
#include "bench.h"

KERNEL int closest(const uint64_t *query, const uint64_t *signatures, int count, int words) {
  int best = 1 << 30;
  for (int s = 0; s < count; s++) {
    int distance = 0;
    for (int w = 0; w < words; w++) distance += __builtin_popcountll(query[w] ^ signatures[s * words + w]);
    if (distance < best) best = distance;
  }
  return best;
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 150000), count = unknown(800), words = unknown(4);
  uint64_t *signatures = ARRAY(uint64_t, (count + 64) * words);
  for (int k = 0; k < (count + 64) * words; k++) signatures[k] = (uint64_t)below(1 << 30) << 32 | below(1 << 30);
  while (rounds--) check(closest(signatures + (count + rounds % 64) * words, signatures, count, words));
  return finish();
}
