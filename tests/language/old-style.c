// flags: -std=gnu89 -fcommon
/* C from before prototypes. */
#include "show.h"

int tentative;
int tentative;
static counter = 3;
double later();

promoted(c, s, f) char c; short s; float f; { return c + s + (int)(f * 2); }
falls_off(n) { counter += n; }
static ignores_arguments() { return 5; }
extern inline int only_inline(int n) { return n + 1; }
int only_inline(int n) { return n + 1; }
inline int emitted(int n) { return n + 2; }

main(argc, argv) char **argv; {
  register i;
  int (*unprototyped)() = promoted;
  for (i = 0; i < 3; i++) falls_off(i), tentative += undeclared(i, "abc");
  SHOW(promoted(300, 70000, 1.25) + unprototyped(1, 2, 3.0));
  SHOW(ignores_arguments(1, 2.0) + counter + tentative + only_inline(argc > 0) + emitted(1));
  SHOW_FLOAT(later(2.5f, 3));
  SHOW(toupper('a'));
  return 0;
}

undeclared(n, text) char *text; { return text[n]; }
double later(x, n) float x; { return x * n; }
