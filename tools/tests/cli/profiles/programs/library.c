#include "work.h"

void library(int count) { work(count); }
