/* Loops of every kind that the vectorizer takes, run for each count up to 70 and with arrays that overlap. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define KERNEL static __attribute__((noinline))
#define FOR(i) for (int i = 0; i < n; i++)
#define CLAMP(x, low, high) ((x) < (low) ? (low) : (x) > (high) ? (high) : (x))

KERNEL long copy(uint8_t *a, uint8_t *b, int n) { FOR(i) a[i] = b[i]; return 0; }
KERNEL long fill(int32_t *a, int32_t *b, int n) { int32_t x = *b; FOR(i) a[i] = x + 3 * i; return 0; }
KERNEL long update(int32_t *a, int32_t *b, int n) { FOR(i) a[i] ^= b[i] >> 3; return 0; }
KERNEL long scale(float *a, int32_t *b, int n) { FOR(i) a[i] = (float)(b[i] & 0xffff) * 0.25f; return 0; }
KERNEL long widen(int64_t *a, int16_t *b, int n) { FOR(i) a[i] = b[i] * 70000L; return 0; }
KERNEL long narrow(uint8_t *a, uint32_t *b, int n) { FOR(i) a[i] = b[i] >> 9; return 0; }
KERNEL long average(uint8_t *a, uint8_t *b, int n) { FOR(i) a[i] = (a[i] + b[i] + 1) >> 1; return 0; }
KERNEL long blend(uint8_t *a, uint8_t *b, int n) { FOR(i) a[i] = (a[i] * b[i] + 77 * (255 - b[i])) >> 8; return 0; }
KERNEL long brighten(uint8_t *a, uint8_t *b, int n) { FOR(i) a[i] = CLAMP(a[i] + b[i], 0, 255); return 0; }
KERNEL long darken(uint8_t *a, uint8_t *b, int n) { FOR(i) a[i] = CLAMP(a[i] - b[i], 0, 255); return 0; }
KERNEL long mix(int16_t *a, int16_t *b, int n) { FOR(i) a[i] = CLAMP(a[i] + b[i], -32768, 32767); return 0; }
KERNEL long halve(int8_t *a, int8_t *b, int n) { FOR(i) a[i] = (a[i] - b[i]) >> 1; return 0; }
KERNEL long lower(char *a, char *b, int n) { FOR(i) a[i] = b[i] >= 'A' && b[i] <= 'Z' ? b[i] + 32 : b[i]; return 0; }
KERNEL long larger(uint8_t *a, uint8_t *b, int n) { FOR(i) a[i] = a[i] > b[i] ? a[i] : b[i]; return 0; }
KERNEL long divide(uint32_t *a, uint32_t *b, int n) { FOR(i) a[i] = b[i] / 10; return 0; }
KERNEL long clip(int32_t *a, int32_t *b, int n) { FOR(i) if (b[i] < 0) a[i] = i; return 0; }
KERNEL long choose(int32_t *a, int32_t *b, int n) { FOR(i) if (a[i] & 1) { if (b[i] & 2) a[i] = b[i]; else a[i] = 5; } return 0; }
KERNEL long reverse(int16_t *a, int16_t *b, int n) { FOR(i) a[i] = b[n - i]; return 0; }
KERNEL long downward(int32_t *a, int32_t *b, int n) { while (n--) a[n] = b[n] | 1; return 0; }
KERNEL long lagged(uint32_t *a, uint32_t *b, int n) { FOR(i) a[i + 4] = a[i] + b[i]; return 0; }
KERNEL long ahead(uint32_t *a, uint32_t *b, int n) { FOR(i) a[i] = a[i + 1] + *b; return 0; }
KERNEL long delta(uint32_t *a, uint32_t *b, int n) { uint32_t last = 0; FOR(i) { uint32_t x = b[i]; a[i] = x - last; last = x; } return last; }
KERNEL long evens(uint32_t *a, uint32_t *b, int n) { FOR(i) a[i] = b[2 * i]; return 0; }
KERNEL long swap(uint16_t *a, uint16_t *b, int n) { FOR(i) { uint16_t x = b[2 * i], y = b[2 * i + 1]; a[2 * i] = y; a[2 * i + 1] = x; } return 0; }
KERNEL long grey(uint32_t *a, uint32_t *b, int n) { FOR(i) a[i] = b[3 * i] + 2 * b[3 * i + 1] + b[3 * i + 2]; return 0; }
KERNEL long colour(uint8_t *a, uint8_t *b, int n) { FOR(i) { uint8_t x = b[i]; a[3 * i] = x; a[3 * i + 1] = ~x; a[3 * i + 2] = i; } return 0; }
KERNEL long woven(uint32_t *a, uint32_t *b, int n) { uint32_t sum = *b; FOR(i) { a[2 * i + 2] = i; sum += a[2 * i + 1]; a[2 * i + 1] = ~i; sum += 3 * a[2 * i]; } return sum; }
KERNEL long scatter(uint32_t *a, uint32_t *b, int n) { FOR(i) a[3 * i] = b[i] * b[i] + i; return 0; }
KERNEL long gather(uint32_t *a, uint8_t *b, int n) { uint32_t sum = 0; FOR(i) sum += a[b[i]]; return sum; }
KERNEL long sum(uint32_t *a, uint32_t *b, int n) { uint32_t sum = 7; FOR(i) sum += a[i] - b[i]; return sum; }
KERNEL long sum_wide(int32_t *a, uint8_t *b, int n) { long sum = 0; FOR(i) if (b[i] > 99) sum -= a[i]; return sum; }
KERNEL long sum_bytes(uint8_t *a, uint8_t *b, int n) { int sum = *b; FOR(i) sum += a[i]; return sum; }
KERNEL long product(uint32_t *a, uint32_t *b, int n) { uint32_t all = *b | 1; FOR(i) all *= a[i] | 1; return all; }
KERNEL long equal(uint8_t *a, uint8_t *b, int n) { int same = 0; FOR(i) same += (a[i] & 3) == (b[i] & 3); return same; }
KERNEL long distance(uint8_t *a, uint8_t *b, int n) { int sum = 0; FOR(i) sum += __builtin_abs(a[i] - b[i]); return sum; }
KERNEL long dot(int16_t *a, int16_t *b, int n) { uint32_t sum = 0; FOR(i) sum += a[i] * b[i]; return sum; }
KERNEL long least(int32_t *a, int32_t *b, int n) { int32_t best = *b; FOR(i) if (a[i] < best) best = a[i]; return best; }
KERNEL long first_least(int32_t *a, int32_t *b, int n) { int best = *b & 7, at = -1; FOR(i) if ((a[i] & 7) < best) best = a[i] & 7, at = i; return at; }
KERNEL long last_most(int32_t *a, int32_t *b, int n) { float best = *b & 3; long at = -1; FOR(i) if ((float)(a[i] & 7) >= best) best = a[i] & 7, at = i; return at; }
KERNEL long last_match(uint8_t *a, uint8_t *b, int n) { int at = -1; FOR(i) if ((a[i] & 7) == (*b & 7)) at = i; return at; }
KERNEL long last_value(uint32_t *a, uint32_t *b, int n) { uint32_t x = 0; FOR(i) a[i] = x = b[i] * 3; return x; }

KERNEL long totals(uint32_t *a, uint16_t *b, int n) { uint32_t sum = 9; FOR(i) a[i] = sum += b[i]; return sum; }
KERNEL long offsets(uint16_t *a, uint16_t *b, int n) { uint16_t sum = 0; FOR(i) { uint16_t x = b[i]; a[i] = sum; sum ^= x; } return sum; }
KERNEL long tint(uint8_t *a, uint8_t *b, int n) { FOR(i) { int r = b[3 * i], g = b[3 * i + 1], u = b[3 * i + 2]; a[3 * i] = r * 200 >> 8; a[3 * i + 1] = g * 31 >> 8; a[3 * i + 2] = u * 149 >> 8; } return 0; }
KERNEL long fade(uint8_t *a, uint8_t *b, int n) { FOR(i) { int x = a[2 * i], y = a[2 * i + 1], by = b[i]; a[2 * i] = CLAMP(x - by, 0, 255); a[2 * i + 1] = CLAMP(y - by, 0, 255); } return 0; }
KERNEL long signs(int16_t *a, int16_t *b, int n) { FOR(i) { int x = b[2 * i], y = (uint16_t)b[2 * i + 1]; a[2 * i] = x >> 3; a[2 * i + 1] = y >> 3; } return 0; }

static _Alignas(64) unsigned char memory[4096];

static uint32_t hash_memory(uint32_t hash) {
  for (size_t at = 0; at < sizeof memory; at += 4) {
    uint32_t word;
    memcpy(&word, memory + at, sizeof word);
    hash = (hash ^ word) * 16777619 + (hash >> 15);
  }
  return hash;
}

/* Arrays of different types must stay apart. */
#define RUN(kernel, A, B) \
  do { \
    static const int distances[] = {200, 0, 1, -1, 3, -4, 8, 17, -33}; \
    uint32_t hash = 0, seed = 1; \
    for (int d = 0; d < (__builtin_types_compatible_p(A, B) ? 9 : 1); d++) \
      for (int n = 0; n <= 70; n += d ? 7 : 1) { \
        for (size_t at = 512; at < 3072; at++) memory[at] = (seed = seed * 1664525 + 1013904223) >> 24; \
        A *a = (A *)(memory + 1024); \
        hash = hash_memory(hash + (uint32_t)kernel(a, (B *)(a + distances[d]), n)); \
      } \
    printf("%s %08x\n", #kernel, hash); \
  } while (0)

int main(void) {
  RUN(copy, uint8_t, uint8_t); RUN(fill, int32_t, int32_t); RUN(update, int32_t, int32_t);
  RUN(scale, float, int32_t); RUN(widen, int64_t, int16_t); RUN(narrow, uint8_t, uint32_t);
  RUN(average, uint8_t, uint8_t); RUN(blend, uint8_t, uint8_t); RUN(brighten, uint8_t, uint8_t);
  RUN(darken, uint8_t, uint8_t); RUN(mix, int16_t, int16_t); RUN(halve, int8_t, int8_t);
  RUN(lower, char, char); RUN(larger, uint8_t, uint8_t); RUN(divide, uint32_t, uint32_t);
  RUN(clip, int32_t, int32_t); RUN(choose, int32_t, int32_t); RUN(reverse, int16_t, int16_t);
  RUN(downward, int32_t, int32_t); RUN(lagged, uint32_t, uint32_t); RUN(ahead, uint32_t, uint32_t);
  RUN(delta, uint32_t, uint32_t); RUN(evens, uint32_t, uint32_t); RUN(swap, uint16_t, uint16_t);
  RUN(grey, uint32_t, uint32_t); RUN(colour, uint8_t, uint8_t); RUN(scatter, uint32_t, uint32_t);
  RUN(gather, uint32_t, uint8_t); RUN(sum, uint32_t, uint32_t); RUN(sum_wide, int32_t, uint8_t);
  RUN(sum_bytes, uint8_t, uint8_t); RUN(product, uint32_t, uint32_t); RUN(equal, uint8_t, uint8_t);
  RUN(distance, uint8_t, uint8_t); RUN(dot, int16_t, int16_t); RUN(least, int32_t, int32_t);
  RUN(first_least, int32_t, int32_t); RUN(last_most, int32_t, int32_t); RUN(last_match, uint8_t, uint8_t);
  RUN(last_value, uint32_t, uint32_t); RUN(woven, uint32_t, uint32_t); RUN(totals, uint32_t, uint16_t);
  RUN(offsets, uint16_t, uint16_t); RUN(tint, uint8_t, uint8_t); RUN(fade, uint8_t, uint8_t);
  RUN(signs, int16_t, int16_t);
  return 0;
}
