/* A scan of the headers of a buffer pool, each on a page of its own: wants prefetching. */
#include "bench.h"

typedef struct { uint32_t stamp, used; char rows[4152]; } Page;

KERNEL uint64_t audit(const Page *pool, int pages, uint64_t digest) {
  for (int p = 0; p < pages; p++) {
    digest ^= pool[p].stamp;
    if (pool[p].used & 1) digest = digest % (pool[p].used | 0x10000) + digest * 31;
  }
  return digest;
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 600), pages = unknown(40000);
  Page *pool = ARRAY(Page, pages);
  for (int p = 0; p < pages; p++) pool[p].stamp = below(1 << 30), pool[p].used = below(4152);
  while (rounds--) check(audit(pool, pages, rounds));
  return finish();
}
