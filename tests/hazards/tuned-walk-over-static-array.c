/* A pointer walks a static array that the loop also reads by name. Outlined, the loop gets that pointer as an input. */
#include <stdio.h>

static int sums[100000];

int main(void) {
  for (int i = 0; i < 100000; i++) sums[i] = i & 7;
  int *next = sums;
#pragma SPLITLOOP 4
  for (int i = 0; i < 99999; i++) *++next += sums[i];
  printf("%d\n", sums[99999]);
  return 0;
}
