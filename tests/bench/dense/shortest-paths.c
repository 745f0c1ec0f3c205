/* Floyd and Warshall's all-pairs shortest paths, in place: each row reads one of its own elements throughout. */
#include "bench.h"

KERNEL void relax(size_t n, int *distance) {
  for (size_t via = 0; via < n; via++)
    for (size_t from = 0; from < n; from++)
      for (size_t to = 0; to < n; to++)
        if (distance[from * n + via] + distance[via * n + to] < distance[from * n + to])
          distance[from * n + to] = distance[from * n + via] + distance[via * n + to];
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 6), n = unknown(400);
  int *distance = ARRAY(int, n * n);
  while (rounds--) {
    for (int k = 0; k < n * n; k++) distance[k] = k % (n + 1) == 0 ? 0 : below(8) ? 1000000 : 1 + below(1000);
    relax(n, distance);
    check_bytes(distance, n * n * sizeof *distance);
  }
  return finish();
}
