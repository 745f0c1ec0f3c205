/* A store gives allocated memory its type, so accesses of different types may meet and must keep their order. */
#include <stdio.h>
#include <stdlib.h>

#define KERNEL static __attribute__((noinline)) void

KERNEL cells(int *p, float *q, int n) { for (int i = 0; i < n; i++) *p = i, *q = i; }
KERNEL fills(int *p, float *q, int n) { for (int i = 0; i < n; i++) p[i] = 7, q[i] = 0; }
KERNEL count(int *p, int n) { for (int i = 0; i < n; i++) p[i] = i + 1; }
KERNEL convert(float *q, const int *p, int n) { for (int i = 0; i < n; i++) q[i] = p[i]; }

int main(void) {
  void *volatile memory = malloc(4000);
  volatile int n = 500;
  cells(memory, memory, n);
  printf("%g\n", *(float *)memory);
  fills(memory, memory, n);
  printf("%g\n", ((float *)memory)[3]);
  for (int round = 0; round < 4000; round++) {
    n = round % 100 ? 1 + round * 7 % 6 : 37;
    count(memory, n);
    convert(memory, memory, n);
    for (int i = 0; i < n; i++)
      if (((float *)memory)[i] != i + 1) return 1;
  }
  return 0;
}
