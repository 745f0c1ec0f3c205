/* Orders keys of 1 to 10 letters, rarely 80, that differ at an unforeseeable place. */
#include "bench.h"

KERNEL int count_smaller(const char *left, const char *right, const int *first, int keys) {
  int smaller = 0;
  for (int n = 0; n < keys; n++)
    for (int k = first[n]; k < first[n + 1]; k++)
      if (left[k] != right[k]) {
        smaller += left[k] < right[k];
        break;
      }
  return smaller;
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 300), keys = unknown(100000);
  int *first = ARRAY(int, keys + 1);
  for (int n = 0; n < keys; n++) first[n + 1] = first[n] + (below(200) ? 1 + below(10) : 80);
  char *left = ARRAY(char, first[keys]), *right = ARRAY(char, first[keys]);
  for (int k = 0; k < first[keys]; k++) left[k] = 'a' + below(26), right[k] = below(5) ? left[k] : 'm';
  while (rounds--) check(count_smaller(hide(left), right, first, keys));
  return finish();
}
