// Calls a function of its own 600 times through a pointer, and one of another file 300 times.
int (*hidden(void))(int);

static int twice(int x) { return 2 * x; }

__attribute__((noinline)) int apply(int (*f)(int), int x, int divisor) { return f(x) / divisor; }

int main(int argc, char **argv) {
    int sum = 0;
    for (int i = 0; i < 900; i++)
        sum += apply(i % 3 ? twice : hidden(), i, argc + 6);
    return sum % 100;
}
