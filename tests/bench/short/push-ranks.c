/* Adds a share of each node to its 1 to 6 neighbours: a scatter, with a few hubs. */
#include "bench.h"

KERNEL void push(int nodes, const int *first, const int *neighbour, const float *share, float *rank) {
  for (int node = 0; node < nodes; node++)
    for (int edge = first[node]; edge < first[node + 1]; edge++) rank[neighbour[edge]] += share[node];
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 300), nodes = unknown(100000);
  int *first = ARRAY(int, nodes + 1);
  for (int node = 0; node < nodes; node++) first[node + 1] = first[node] + (below(300) ? 1 + below(6) : 150);
  int *neighbour = ARRAY(int, first[nodes]);
  float *share = ARRAY(float, nodes), *rank = ARRAY(float, 4096);
  for (int edge = 0; edge < first[nodes]; edge++) neighbour[edge] = below(4096);
  for (int node = 0; node < nodes; node++) share[node] = below(100) / 64.0f;
  while (rounds--) push(nodes, first, neighbour, share, rank);
  check_bytes(rank, 4096 * sizeof *rank);
  return finish();
}
