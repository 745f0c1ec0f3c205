/* Looks for a value in lists of 0 to 8 entries, and stops when it is found. */
#include "bench.h"

typedef struct { const int *items; int size; } List;

static int contains(const List *list, int wanted) {
  for (int k = 0; k < list->size; k++)
    if (list->items[k] == wanted) return 1;
  return 0;
}

KERNEL int count_members(const List *lists, const int *wanted, int count) {
  int members = 0;
  for (int n = 0; n < count; n++) members += contains(&lists[n], wanted[n]);
  return members;
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 400), count = unknown(80000);
  List *lists = ARRAY(List, count);
  int *wanted = ARRAY(int, count), *items = ARRAY(int, 4200);
  for (int k = 0; k < 4200; k++) items[k] = below(16);
  for (int n = 0; n < count; n++)
    lists[n] = (List){items + below(4096), below(200) ? below(9) : 100}, wanted[n] = below(16);
  while (rounds--) check(count_members(hide(lists), wanted, count));
  return finish();
}
