#include "work.h"
#include <stdlib.h>

__attribute__((noinline)) static void check(int value) {
  if (value == 7) exit(3);
}

static void scan(int count) {
  for (int i = 0; i < count; i++) check(i);
}

static void at_exit(void) { work(1); }
__attribute__((constructor)) static void first(void) { work(2); }
__attribute__((destructor)) static void last(void) { work(3); }

int main(void) {
  atexit(at_exit);
  scan(2);
  scan(5);
  scan(100);
  return 0;
}
