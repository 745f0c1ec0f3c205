/* A store that never runs must not be made to, since the dead array's memory now holds the live one. */
#include <stdio.h>

__attribute__((noinline)) static int run(int k, int n, int alive) {
  int *stale, result;
  {
    int first[1024];
    for (int i = 0; i < 16; i++) first[i] = i * k;
    result = first[k], stale = first;
  }
  int second[1024];
  for (int i = 0; i < 16; i++) second[i] = k;
  for (int i = 0; i < n; i++) {
    if (alive > i) *stale += i;
    second[i & 15] += i + 1;
  }
  if (alive) result += stale[k];
  return result + second[k - 1];
}

static volatile int one = 1;

int main(void) {
  int k = one;
  printf("%d\n", run(k, 40 * k, k - 1));
  return 0;
}
