/* The addresses of these variables are stored nowhere, until the switch becomes a table. */
#include <stdio.h>

static int a, b, c, d, e;

__attribute__((noinline)) static int overwrite(int which) {
  int *chosen;
  switch (which) {
  case 0: chosen = &a; break;
  case 1: chosen = &b; break;
  case 2: chosen = &c; break;
  case 3: chosen = &d; break;
  default: chosen = &e;
  }
  b = 1;
  *chosen = 7;
  return b;
}

int main(void) {
  for (volatile int which = 0; which < 5; which++) printf("%d\n", overwrite(which));
  return 0;
}
