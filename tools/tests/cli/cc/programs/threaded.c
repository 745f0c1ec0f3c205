/* Loops for -ftree-parallelize-loops. The last line says how many threads the process has had. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define KERNEL __attribute__((noinline))

KERNEL long copy_and_sum(int *to, const int *from, int n, int *highest) {
  long sum = 7;
  int most = -1;
  for (int i = 0; i < n; i++) {
    int value = from[i] * 3 + i;
    to[i] = value & 0xffff;
    sum += value;
    if (value > most) most = value;
  }
  *highest = most;
  return sum;
}

KERNEL unsigned triangle(const int *a, int n) {
  unsigned mixed = 0;
  for (int i = n - 1; i >= 0; i -= 3)
    for (int j = 0; j < i; j++) mixed ^= (unsigned)a[i] * a[j];
  return mixed;
}

int main(int argc, char **argv) {
  int n = atoi(argv[1]), most, status, threads = -2;
  int *a = calloc(n + 1, sizeof *a), *b = calloc(n + 1, sizeof *b);
  printf("%ld", copy_and_sum(a, b, n, &most));
  printf(" %d", most);
  /* These overlap, so each iteration needs the one before. */
  printf(" %ld", copy_and_sum(a + 1, a, n, &most));
  printf(" %u\n", triangle(a, n / 100));
  fflush(stdout);
  if (fork() == 0) return printf("%ld\n", copy_and_sum(b, a, n, &most)) < 0;
  wait(&status);
  DIR *tasks = opendir("/proc/self/task");
  while (readdir(tasks)) threads++;
  printf("%d\n", threads);
  return status;
}
