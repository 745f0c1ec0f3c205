#define TUNE _Pragma("SPLITLOOP 4")

__attribute__((noinline)) static double polynomial(const int *terms, int n) {
  double sum = 0;
  TUNE for (int i = 0; i < n; i++) sum += terms[i] / 7.0;
  return sum;
}
