/* Short strings that end just before a page that is not mapped, start just after one, or straddle two that are. */
#include "bench.h"
#include <sys/mman.h>

KERNEL int fold(char *out, const char *text, int length) {
  int capitals = 0;
  for (int k = 0; k < length; k++) capitals += text[k] < 'a', out[k] = text[k] | 32;
  return capitals;
}

static char *two_fenced_pages(void) {
  char *pages = mmap(NULL, 4 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + 4096, 2 * 4096, PROT_READ | PROT_WRITE);
  return pages + 4096;
}

int main(int argc, char **argv) {
  int is_ref = start(argc, argv, 10) == 10;
  char *text = two_fenced_pages(), *out = two_fenced_pages();
  for (int k = 0; k < 8192; k++) text[k] = 'A' + below(58);
  for (int round = 0; round < 100000; round++) {
    int length = is_ref ? below(40) : 1 + below(14);
    int edges[] = {0, 8192 - length, 4096 - below(20)}, at = is_ref ? edges[round % 3] : 100 + below(1000);
    check(fold(out + at, text + at, length));
  }
  check_bytes(out, 8192);
  return finish();
}
