/* Counts a key in the buckets of a hash table, which hold 0 to 6 entries. */
#include "bench.h"

typedef struct { int size; uint32_t keys[15]; } Bucket;

KERNEL int occurrences(const Bucket *table, const uint32_t *queries, int count) {
  int found = 0;
  for (int q = 0; q < count; q++) {
    const Bucket *bucket = &table[queries[q] % 512];
    for (int k = 0; k < bucket->size; k++) found += bucket->keys[k] == queries[q];
  }
  return found;
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 400), count = unknown(100000);
  Bucket *table = ARRAY(Bucket, 512);
  uint32_t *queries = ARRAY(uint32_t, count);
  for (int b = 0; b < 512; b++) {
    table[b].size = below(100) ? below(7) : 15;
    for (int k = 0; k < table[b].size; k++) table[b].keys[k] = 512 * below(8) + b;
  }
  for (int q = 0; q < count; q++) queries[q] = below(4096);
  while (rounds--) check(occurrences(table, hide(queries), count));
  return finish();
}
