// A seed for the LLVM reader: many constructs in few lines.
typedef int lanes __attribute__((vector_size(16)));
struct pair { long a; double b; };
struct large { unsigned bits : 5; char name[24]; struct large *next; };

struct large list[2] = {{1, "first", &list[1]}, {2, "second"}};
_Thread_local int counter;
extern int other(int) __attribute__((weak));

struct pair swap(struct pair p, struct large l) { return (struct pair){p.b + l.bits, p.a}; }
lanes reverse(lanes v) { return __builtin_shufflevector(v, v + 1, 3, 2, 5, 0); }
long double widen(__int128 x, _Complex float z) { return x * 1.5L + __real__ z; }
int bump(int *p) { return __atomic_fetch_add(p, 1, 5) + __sync_bool_compare_and_swap(p, 1, counter); }
int alias(int *) __attribute__((alias("bump")));

int run(int n, ...) {
    static void *targets[] = {&&again, &&done};
    __builtin_va_list args;
    __builtin_va_start(args, n);
again:
    switch (n) { case 1: n = other(n); break; case 7: n = __builtin_clz(n); }
    if (__builtin_expect(__builtin_add_overflow(n, __builtin_va_arg(args, int), &n), 0)) __builtin_trap();
    __asm__("" : "+r"(n));
    goto *targets[n & 1];
done:
    return n;
}
