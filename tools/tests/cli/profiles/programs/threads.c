#include <pthread.h>

__attribute__((noinline)) static void fill(volatile char *bytes, int count, int stride) {
  for (int i = 0; i < count; i++) bytes[i * stride] = 0;
}

static void *run(void *argument) {
  char bytes[16];
  for (int i = 0; i < 200000; i++) fill(bytes, 3, 1 + i % 2);
  return argument;
}

int main(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, run, 0);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
  return 0;
}
