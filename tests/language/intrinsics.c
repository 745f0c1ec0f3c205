// flags: -march=x86-64-v3
// reference: clang
/* The intrinsics of <immintrin.h> that are not plain vector arithmetic. */
#include <immintrin.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static void show(const char *what, const void *value, size_t size) {
  printf("%s =", what);
  for (size_t k = 0; k < size; k++) printf(" %02x", ((const unsigned char *)value)[k]);
  puts("");
}
#define SHOW(expression) ({ __typeof__(expression) value = expression; show(#expression, &value, sizeof value); })

__attribute__((noinline)) static void narrow(__m128i a, __m128i b, int count) {
  __m128i counts = _mm_cvtsi32_si128(count);
  SHOW(_mm_movemask_epi8(a)); SHOW(_mm_testz_si128(a, b)); SHOW(_mm_testc_si128(a, _mm_and_si128(a, b)));
  SHOW(_mm_slli_epi16(a, count)); SHOW(_mm_srli_epi64(a, count)); SHOW(_mm_srai_epi32(a, count));
  SHOW(_mm_sll_epi32(a, counts)); SHOW(_mm_sra_epi16(a, counts)); SHOW(_mm_srli_epi32(a, 7));
  SHOW(_mm_packus_epi16(a, b)); SHOW(_mm_packs_epi32(a, b)); SHOW(_mm_avg_epu8(a, b));
  SHOW(_mm_madd_epi16(a, b)); SHOW(_mm_sad_epu8(a, b)); SHOW(_mm_mulhi_epi16(a, b)); SHOW(_mm_mulhi_epu16(a, b));
  SHOW(_mm_shuffle_epi8(a, b)); SHOW(_mm_maddubs_epi16(a, b)); SHOW(_mm_hadd_epi32(a, b)); SHOW(_mm_sign_epi16(a, b));
  SHOW(_mm_blendv_epi8(a, counts, b)); SHOW(_mm_minpos_epu16(a));
}

__attribute__((noinline)) static void wide(__m256i a, __m256i b) {
  __m256i counts = _mm256_and_si256(b, _mm256_set1_epi32(63));
  SHOW(_mm256_movemask_epi8(a)); SHOW(_mm256_shuffle_epi8(a, b)); SHOW(_mm256_packus_epi32(a, b));
  SHOW(_mm256_sllv_epi32(a, counts)); SHOW(_mm256_srav_epi32(a, counts)); SHOW(_mm256_permutevar8x32_epi32(a, b));
}

__attribute__((noinline)) static void floats(__m128 x, __m128 y) {
  SHOW(_mm_min_ps(x, y)); SHOW(_mm_max_ps(x, y)); SHOW(_mm_max_ss(x, y)); SHOW(_mm_movemask_ps(x));
  SHOW(_mm_cvtps_epi32(x)); SHOW(_mm_cvtss_si32(x)); SHOW(_mm_floor_ps(x)); SHOW(_mm_hadd_ps(x, y));
  SHOW(_mm_blendv_ps(x, y, x));
}

__attribute__((noinline, target("pclmul"))) static void words(uint64_t x, uint64_t y, unsigned count) {
  SHOW(_bzhi_u32(x, count)); SHOW(_bzhi_u64(x, count)); SHOW(_pdep_u64(x, y)); SHOW(_pext_u32(x, y));
  SHOW(_mm_crc32_u8(x, y)); SHOW(_mm_crc32_u64(x, y));
  SHOW(_mm_clmulepi64_si128(_mm_set_epi64x(x, y), _mm_set_epi64x(y, count), 0x10));
  _mm_pause();
  _mm_sfence();
}

int main(void) {
  static const int counts[] = {0, 5, 17, 40, 300};
  uint64_t state = 1, data[8];
  for (int round = 0; round < 5; round++) {
    for (int k = 0; k < 8; k++) data[k] = state = state * 6364136223846793005u + 1442695040888963407u;
    narrow(_mm_loadu_si128((void *)data), _mm_loadu_si128((void *)(data + 2)), counts[round]);
    wide(_mm256_loadu_si256((void *)data), _mm256_loadu_si256((void *)(data + 4)));
    floats(_mm_set_ps(round - 2.5f, 0.0f, -0.0f, 1.5f * round), _mm_set_ps(1, -0.0f, 0.0f, 2));
    words(data[0], data[1], counts[round]);
  }
}
