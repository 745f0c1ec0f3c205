#include "work.h"

void library(int count);

int main(void) {
  work(2);
  library(5);
  return 7;
}
