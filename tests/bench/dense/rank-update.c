/* The lower triangle of C = beta * C + alpha * A * transpose(A), in global arrays: each sum waits for its last term. */
#include "bench.h"

enum { N = 360, K = 300 };
static float a[N][K], c[N][N];

KERNEL void update(float alpha, float beta) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j <= i; j++) {
      float dot = 0;
      for (int k = 0; k < K; k++) dot += a[i][k] * a[j][k];
      c[i][j] = beta * c[i][j] + alpha * dot;
    }
}

int main(int argc, char **argv) {
  int rounds = start(argc, argv, 30);
  for (int i = 0; i < N; i++)
    for (int k = 0; k < K; k++) a[i][k] = below(200) / 64.0f;
  while (rounds--) update(unknown(3) / 2.0f, unknown(1) / 4.0f);
  check_bytes(c, sizeof c);
  return finish();
}
