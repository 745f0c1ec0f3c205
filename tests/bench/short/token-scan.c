/* Reads numbers of 1 to 5 digits from a text: no count is known on entry. */
#include "bench.h"

KERNEL uint32_t sum_numbers(const char *text) {
  uint32_t total = 0;
  while (*text) {
    uint32_t number = 0;
    while (*text >= '0' && *text <= '9') number = number * 10 + (*text++ - '0');
    total += number;
    text++;
  }
  return total;
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 600), count = unknown(60000);
  char *text = ARRAY(char, 6 * count + 1), *at = text;
  for (int n = 0; n < count; n++, *at++ = ',')
    for (int digits = below(5) ? 3 : 1 + below(5); digits; digits--) *at++ = '0' + below(10);
  while (rounds--) check(sum_numbers(hide(text)));
  return finish();
}
