/* Loops of every shape after `#pragma SPLITLOOP`, in threads and in recursion. */
#include "tuned.h"
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>

#define KERNEL __attribute__((noinline))
enum { N = 3000 };
static int data[N];
static jmp_buf back;

KERNEL unsigned falling(int from, int step) {
  unsigned hash = 0;
  int i;
#pragma SPLITLOOP 3
  for (i = from; i >= 0; i -= step) hash = hash * 31 + data[i];
  return hash + i;
}

KERNEL int search(const int *at, int wanted) {
  int skipped = 0;
#pragma SPLITLOOP 8
  while (*at != wanted) {
    if (*at < 0) return -skipped;
    skipped += *at++ & 1;
  }
  return skipped;
}

KERNEL unsigned descend(int depth) {
  unsigned sum = depth;
#pragma SPLITLOOP 2
  for (int i = 0; i < depth; i++) {
    if (sum == 12345) longjmp(back, 1);
    sum += descend(i) * 3;
  }
  return sum;
}

static volatile int started;

static void *work(void *result) {
#pragma SPLITLOOP 2
  while (!started) {}
  for (int round = 0; round < 300; round++) *(double *)result += polynomial(data, round * 7);
  return 0;
}

int main(void) {
  for (int i = 0; i < N; i++) data[i] = i * 7919 % 1009;
  data[N - 1] = -1;
  unsigned hash = 0;
  for (int round = -1; round < 400; round++) hash = hash * 3 + falling(round * 7, 1 + (round & 3)) + search(data, round * 3);
  double results[3] = {0};
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) pthread_create(threads + i, 0, work, results + i);
  started = 1;
  for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
  printf("%u %a %a %a %u\n", hash, results[0], results[1], results[2], setjmp(back) ? 0 : descend(12));
}
