#include <setjmp.h>

static jmp_buf retry;
static volatile int attempt;

static void scan(int count) {
  for (int i = 0; i < count; i++)
    if (i == 4) longjmp(retry, 1);
}

int main(void) {
  setjmp(retry);
  if (++attempt <= 3) {
    scan(2);
    scan(9);
  }
  return 0;
}
