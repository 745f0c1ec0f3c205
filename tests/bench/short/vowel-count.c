/* Counts one letter in strings of 0 to 15 bytes, rarely 150, a call for each. */
#include "bench.h"

KERNEL int count_letter(const char *text, size_t length, char letter) {
  int count = 0;
  for (const char *end = text + length; text < end; text++) count += *text == letter;
  return count;
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 300), strings = unknown(80000);
  char *text = ARRAY(char, strings + 200);
  uint8_t *length = ARRAY(uint8_t, strings);
  for (int k = 0; k < strings + 200; k++) text[k] = 'a' + below(8);
  for (int s = 0; s < strings; s++) length[s] = below(200) ? below(16) : 150;
  while (rounds--) {
    int total = 0;
    for (int s = 0; s < strings; s++) total += count_letter(text + s, length[s], 'e');
    check(total);
  }
  return finish();
}
