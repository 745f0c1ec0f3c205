// The functions of the C library that the interpreter offers.
#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Hides a string from the compiler, which would otherwise evaluate the call itself.
static char *hide(const char *text) {
    char *volatile hidden = (char *)text;
    return hidden;
}

static void print(const char *format, ...) {
    va_list list;
    va_start(list, format);
    vprintf(format, list);
    va_end(list);
}

static void integers(void) {
    const char *formats[] = {"%d", "%5d", "%-5d", "%05d", "%+d", "% d", "%.3d", "%8.3d", "%.0d", "%u", "%x",
                             "%#x", "%#X", "%#010x", "%o", "%#o", "%#.0o", "%hd", "%hhd", "%hhu"};
    const int values[] = {0, 7, -42, 70000, INT_MIN};
    for (int f = 0; f < 20; f++) {
        for (int v = 0; v < 5; v++) printf(formats[f], values[v]), putchar('|');
        putchar('\n');
    }
    int count;
    printf("%ld %llu %zx %*d|%*d|%.*d %c%3c %%%n\n", LONG_MIN, ULLONG_MAX, (size_t)255, 4, 1, -4, 2, 3, 3, 'a', 'b', &count);
    printf("%d %s|%8s|%-8s|%.2s|%p\n", count, "abc", "abc", "abc", "abc", (void *)0);
    printf("%2$s %1$d\n", 1, "two");
}

static void floats(void) {
    const char *formats[] = {"%f", "%.0f", "%#.0f", "%.2f", "%+012.3f", "%e", "%.0e", "%-14.2E", "%g", "%.3g",
                             "%#g", "%.17g", "%G", "%a", "%.1a", "%.0a", "%.20A", "%.30f"};
    const double values[] = {0.0, -0.0, 0.5, 1.5, 2.5, 0.1, -1234.5678, 9.9995, 99999.95, 1e-4, 9e-5, 1e21,
                             123456789.0, DBL_MIN / 8, INFINITY, NAN};
    for (int f = 0; f < 18; f++) {
        for (int v = 0; v < 16; v++) printf(formats[f], values[v]), putchar('|');
        putchar('\n');
    }
    printf("%f %Lf %.25Le %Lg %La %.2La\n", DBL_MAX, 1.0L / 3, LDBL_MAX, LDBL_MIN, 0.1L, 15.999L);
    print("%d %d %d %d %d %d %d %g %g %g %g %g %g %g %g %g %Lg %s\n", 1, 2, 3, 4, 5, 6, 7, .1, .2, .3, .4, .5, .6, .7,
          .8, .9, 2.5L, "end");
}

static void conversions(void) {
    const char *texts[] = {"  42x", "-0x1f", "017", "+", "0x", "99999999999999999999", "-99999999999999999999",
                           "1.5e3z", ".5", "5.", "1e", "0x1.8p1", "-inf", "1e999"};
    for (int t = 0; t < 14; t++) {
        char *ends[3];
        errno = 0;
        long whole = strtol(texts[t], &ends[0], 0);
        unsigned long positive = strtoul(texts[t], &ends[1], 16);
        int overflowed = errno == ERANGE;
        double real = strtod(texts[t], &ends[2]);
        printf("%ld %lu %d %a %td %td %td\n", whole, positive, overflowed, real, ends[0] - texts[t],
               ends[1] - texts[t], ends[2] - texts[t]);
    }
    int number, taken;
    unsigned bits;
    double real;
    char word[8], set[8], letter;
    int count = sscanf("12 ff,2.5e1 hello abc9", "%d %x,%lf %3s%*s %[a-c]%c%n", &number, &bits, &real, word, set, &letter, &taken);
    printf("%d: %d %u %g %s %s %c %d\n", count, number, bits, real, word, set, letter, taken);
    printf("%d %d\n", sscanf("x", "%d", &number), sscanf(" ", "%d", &number));
    count = snprintf(word, sizeof word, hide("%d-%s"), 12345, "abcdef");
    printf("%d %s %d\n", count, word, atoi(hide("-17")));
}

static int sign(int number) { return (number > 0) - (number < 0); }

static void strings(void) {
    char buffer[32], *text = hide("one, two;;three");
    strncpy(buffer, hide("abc"), 8);
    strncat(strcat(buffer, hide("de")), text, 3);
    printf("%s %zu %zu %zu\n", buffer, strlen(buffer), strspn(text, hide("eno")), strcspn(text, hide(";")));
    printf("%s|%s|%s|%s|%s\n", strchr(text, 't'), strrchr(text, 't'), strstr(text, ";t"), strpbrk(text, hide("w;")),
           (char *)memchr(text, ';', 100));
    printf("%d %d %d %d %d\n", sign(strcmp(text, hide("one"))), sign(strncmp(text, hide("onz"), 2)),
           sign(memcmp(text, hide("onz"), 3)), sign(strcmp(hide("\xff"), text)), strchr(text, '#') == NULL);
    char *copy = realloc(strdup(text), 100);
    for (char *token = strtok(copy, ", ;"); token; token = strtok(NULL, ", ;")) puts(token);
    free(copy);
    unsigned hash = 0;
    for (int c = -1; c < 256; c++) {
        int classes[] = {isalpha(c), isdigit(c), isspace(c), ispunct(c), isxdigit(c), isprint(c), (isupper)(c), iscntrl(c)};
        for (int k = 0; k < 8; k++) hash = hash * 3 + !!classes[k];
        hash += toupper(c) + 2 * (tolower)(c);
    }
    printf("%u\n", hash);
}

static jmp_buf escape;

static int compare(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

static int give_up(const void *left, const void *right) { longjmp(escape, 1 + (left != right)); }

static void sorting(void) {
    int numbers[37];
    srand(7);
    for (int i = 0; i < 37; i++) numbers[i] = rand() % 100;
    for (int count = 0; count <= 37; count += count < 4 ? 1 : 11) {
        qsort(numbers, count, sizeof *numbers, compare);
        for (int i = 0; i < count; i++) printf("%d ", numbers[i]);
        putchar('\n');
    }
    for (int key = 0; key < 100; key++) putchar((bsearch)(&key, numbers, 37, sizeof key, compare) ? '+' : '-');
    if (setjmp(escape) == 0) qsort(numbers, 37, sizeof *numbers, give_up);
    printf("\n%d\n", rand());
}

static void mathematics(void) {
    volatile double x = 2.5, y = -0.75;
    int exponent;
    double whole, fraction = frexp(x, &exponent), rest = modf(y * 3, &whole);
    printf("%.12g %.12g %.12g %.12g %.6g\n", sin(x), exp(y), pow(x, y), atan2(y, x), logf(x));
    printf("%g %g %g %ld %g %g %Lg\n", round(x), rint(x), fmod(x, y), lround(y), ldexp(x, 4), cbrt(x), sqrtl(x));
    printf("%g %d %g %g %a\n", fraction, exponent, rest, whole, nextafter(x, y));
    div_t parts = div((int)x * -7, 4);
    printf("%d %d\n", parts.quot, parts.rem);
}

int main(void) {
    integers();
    floats();
    conversions();
    strings();
    sorting();
    mathematics();
    fputs("done", stdout);
    fwrite("!\n", 1, 2, stdout);
    return 0;
}
