/* Folds identifiers of 2 to 14 letters, rarely 120, to lower case. */
#include "bench.h"

KERNEL void fold(char *out, const char *text, const int *first, int words) {
  for (int w = 0; w < words; w++)
    for (int k = first[w]; k < first[w + 1] - 1; k++) out[k] = text[k] >= 'A' && text[k] <= 'Z' ? text[k] + 32 : text[k];
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 200), words = unknown(100000);
  int *first = ARRAY(int, words + 1);
  for (int w = 0; w < words; w++) first[w + 1] = first[w] + 1 + (below(200) ? 2 + below(7) + below(7) : 120);
  char *text = ARRAY(char, first[words]), *out = ARRAY(char, first[words]);
  for (int k = 0; k < first[words]; k++) text[k] = (below(4) ? 'a' : 'A') + below(26);
  while (rounds--) fold(out, text, first, words);
  check_bytes(out, first[words]);
  return finish();
}
