#include "work.h"

static int cells[64];

static void strided(int count, int stride, int split) {
  for (int i = 0; i < count; i++) {
    if (i < split) sink = 0;
    cells[i * stride] = i;
  }
}

int main(void) {
  static const int counts[] = {0, 1, 1, 6, 15, 16, 31, 32, 100, 1 << 19};
  for (int i = 0; i < 10; i++) work(counts[i]);
  strided(4, 2, 0);
  strided(4, 2, 3);
  strided(4, 2, 4);
  strided(0, 5, 0);
  return 0;
}
