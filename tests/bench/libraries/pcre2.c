/* PCRE2's backtracking matcher, on patterns with classes, alternatives, groups and back references. */
#include "bench.h"
#include "real/text.h"
#include "pcre2.h"

static const char *const patterns[] = {"\\b[a-c]+d\\w*\\b", "(ab|ba|cd)+[e-z]{2,}", "(\\w)\\1\\w*\\s+\\1", "(?im)^[A-F].*?zz?\\b"};

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 10), size = 400000, error;
  unsigned char *text = make_text(size);
  while (rounds--)
    for (int p = 0; p < 4; p++) {
      PCRE2_SIZE at;
      pcre2_code *code = pcre2_compile((PCRE2_SPTR)patterns[p], PCRE2_ZERO_TERMINATED, 0, &error, &at, NULL);
      pcre2_match_data *match = pcre2_match_data_create_from_pattern(code, NULL);
      for (at = 0; pcre2_match(code, text, size, at, 0, match, NULL) > 0;) check(at = pcre2_get_ovector_pointer(match)[1]);
      pcre2_match_data_free(match), pcre2_code_free(code);
    }
  return finish();
}
