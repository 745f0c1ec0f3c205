/* Memory that one loop gathers floats from is filled with ints by the next. The two types say nothing about whether
   the loops may be fused. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) static void gather_then_fill(float *restrict out, const float *x, int *y,
                                                       const int *restrict index, int n) {
  for (int i = 0; i < n; i++) out[i] = x[index[i] / n] + x[index[i] % n];
  for (int i = 0; i < n; i++) y[i] = index[i] / n + 7;
}

static volatile int size = 2000;

int main(void) {
  int n = size, *index = malloc(n * sizeof *index);
  float *out = malloc(n * sizeof *out);
  void *buffer = malloc(n * sizeof(float));
  float *x = buffer;
  for (int i = 0; i < n; i++) x[i] = i, index[i] = i / 2 * n + i / 3;
  gather_then_fill(out, x, buffer, index, n);
  long sum = 0;
  for (int i = 0; i < n; i++) sum += (long)out[i] + 3 * ((int *)buffer)[i];
  printf("%ld\n", sum);
  return 0;
}
