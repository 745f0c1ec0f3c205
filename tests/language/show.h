/* Each program here prints what it computes, and must print what it does when another compiler builds it.
   `// flags:` adds options for both, and `// reference: clang` is for what GCC 12 lacks. */
#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define SHOW(...) printf("%s = %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))
#define SHOW_FLOAT(...) printf("%s = %La\n", #__VA_ARGS__, (long double)(__VA_ARGS__))

/* A value that the optimizer cannot know. */
#define HIDE(value) ({ volatile __typeof__(value) hidden_ = (value); hidden_; })

/* Many results are folded into one line. */
static uint64_t digest;
static inline void mix(uint64_t value) { digest = (digest ^ value) * 0x9e3779b97f4a7c15u, digest ^= digest >> 29; }
NOINLINE static void mix_bytes(const void *bytes, size_t size) {
  const unsigned char *byte = bytes;
  while (size--) mix(*byte++);
}
NOINLINE static void report(const char *what, const char *how) {
  printf("%s %s: %016llx\n", what, how, (unsigned long long)digest);
  digest = 0;
}
