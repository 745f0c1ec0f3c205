/* One round of label propagation on a graph whose nodes have 1 to 7 neighbours, and a few hubs. */
#include "bench.h"

KERNEL void propagate(int nodes, const int *first, const int *neighbour, const int *label, int *next) {
  for (int node = 0; node < nodes; node++) {
    int best = label[node];
    for (int edge = first[node]; edge < first[node + 1]; edge++)
      if (label[neighbour[edge]] > best) best = label[neighbour[edge]];
    next[node] = best;
  }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 500), nodes = unknown(60000);
  int *first = ARRAY(int, nodes + 1), *label = ARRAY(int, nodes), *next = ARRAY(int, nodes);
  for (int node = 0; node < nodes; node++) first[node + 1] = first[node] + (below(300) ? 1 + below(7) : 150);
  int *neighbour = ARRAY(int, first[nodes]);
  for (int edge = 0; edge < first[nodes]; edge++) neighbour[edge] = below(4096);
  for (int node = 0; node < nodes; node++) label[node] = below(1 << 20);
  while (rounds--) propagate(nodes, first, neighbour, label, next);
  check_bytes(next, nodes * sizeof *next);
  return finish();
}
