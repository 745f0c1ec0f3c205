// Initializers, linkage, sections, and code that runs outside main.
#include "show.h"
#include <wchar.h>

struct node { const struct node *next; const char *name; int (*action)(int); long numbers[3]; };
static int twice(int n) { return 2 * n; }
static const struct node ring[] = {{&ring[1], "first" + 1, twice, {[2] = 7}}, {ring, &"second"[2], abs}};
static struct { int length; short items[]; } flexible = {3, {4, 5, 6}};
static int *literal = (int[]){1, 2, 3} + 1;
static char sparse[1 << 20] = {[10 ... 12] = 1, [999999] = 2};
static long address_as_integer = (long)&sparse[11];
static const wchar_t wide[] = L"wide \u00e9";
static _Alignas(4096) char page[5];
static FILE **const imported = &stdout;

int original = 11;
extern int other_name __attribute__((alias("original")));
int doubled(int) __attribute__((alias("twice")));
__attribute__((weak)) int replaceable(void) { return 1; }
extern int absent_function(void) __attribute__((weak)), absent_variable __attribute__((weak));
static int weak_reference(int) __attribute__((weakref("abs")));
__attribute__((visibility("hidden"))) int hidden = 2;
__attribute__((visibility("protected"))) int protected = 3;
int renamed(void) __asm__("linker.name");
int renamed(void) { return 4; }
int price$ = 5, größe = 6;

static int (*choose(void))(int) { return twice; }
int chosen(int) __attribute__((ifunc("choose")));

__attribute__((section("registry"), used)) static const int first_entry = 20, second_entry = 22;
extern const int __start_registry[], __stop_registry[];
__attribute__((section(".text.special"), aligned(128))) NOINLINE static int placed(void) { return 8; }

__attribute__((constructor(200))) static void second(void) { puts("second"); }
__attribute__((constructor(101))) static void first(void) { puts("first"); }
__attribute__((constructor)) static void third(void) { original++; }
__attribute__((destructor)) static void last(void) { puts("last"); }
static void at_exit(void) { puts("at exit"); }

static inline __attribute__((always_inline)) int forced(int n) { return n + 1; }
extern inline __attribute__((always_inline, gnu_inline)) int never_emitted(int n) { return forced(n) * 2; }
static int next_number(void) { static int number = 40; return ++number; }

int main(void) {
  atexit(at_exit);
  const struct node *node = ring[HIDE(0)].next;
  fprintf(*imported, "%s %s\n", node->name, node->next->name);
  SHOW(node->action(-3) + node->next->action(node->next->numbers[2]));
  SHOW(flexible.items[HIDE(2)] + literal[1] + sparse[HIDE(999999)] + *(char *)address_as_integer + wide[HIDE(5)]);
  SHOW(HIDE((uintptr_t)page) % 4096 + HIDE((uintptr_t)placed) % 128 + placed());
  SHOW(doubled(other_name) + replaceable() + weak_reference(-9) + hidden + protected + renamed() + price$ + größe);
  SHOW(absent_function ? absent_function() : !&absent_variable);
  SHOW(chosen(21) + HIDE(&chosen)(1));
  for (const int *entry = __start_registry; entry < __stop_registry; entry++) digest += *entry;
  SHOW(digest), SHOW(never_emitted(3)), SHOW(next_number() + next_number());
  SHOW(__builtin_constant_p(3) + __builtin_object_size(page, 0) + __builtin_expect(HIDE(1), 0));
  __builtin_prefetch(__builtin_assume_aligned(page, 64), 1, 0);
}
