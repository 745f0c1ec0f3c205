#include <stdio.h>

_Thread_local int seven = 7;
__attribute__((weak)) double half = 0.5;
__attribute__((common)) int cells[64];

int unused(void) { return cells[0]; }

static void bump(int *p, int n) {
    for (int i = 0; i < n && p[i] >= 0; i++) p[i] += i + 1;
}
void also_bump(int *, int) __attribute__((alias("bump")));
void (*volatile hook)(int *, int) = bump;

__attribute__((constructor(200))) static void start(void) { puts("start"); }

int main(void) {
    for (int round = 0; round < 1680; round++) hook(cells, round % 100 ? 1 + round % 2 : 40);
    printf("%d %g %d\n", cells[0], half * seven, seven);
}
