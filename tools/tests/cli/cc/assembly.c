/* Inline assembly with every kind of operand. A failed check prints its line. */
#include <stdio.h>
#define CHECK(condition) ((condition) ? (void)0 : (void)printf("line %d\n", __LINE__))

typedef int v4si __attribute__((vector_size(16)));
static volatile long one = 1;
static int table[20];

static void registers(void) {
  long sum = one;
  asm("addq %1, %0" : "+r"(sum) : "r"(41 * one) : "cc");
  CHECK(sum == 42);
  int early;
  asm("movl %1, %0\n\taddl %2, %0" : "=&r"(early) : "r"((int)one), "r"((int)sum));
  CHECK(early == 43);
  unsigned long low, high;
  asm("mulq %3" : "=a"(low), "=d"(high) : "0"(-one), "rm"(4 * one));
  CHECK(low == -4ul && high == 3);
  unsigned __int128 whole;
  asm("mulq %2" : "=A"(whole) : "a"(-one), "r"(4 * one));
  CHECK(whole == (unsigned __int128)-1ul * 4);
  unsigned a = 0, b, c, d;
  asm volatile("cpuid" : "+a"(a), "=b"(b), "=c"(c), "=d"(d));
  CHECK(a > 0 && b != 0);
  register long r11 asm("r11") = 5 * one, r12 asm("r12");
  asm("leaq 2(%%r11), %%r12" : "=r"(r12) : "r"(r11));
  CHECK(r12 == 7);
  long pid;
  asm volatile("syscall" : "=a"(pid) : "0"(39l) : "rcx", "r11", "memory");
  CHECK(pid > 0);
}

static void clobbers(int length) {
  volatile char on_stack[length];
  long a = one, b = 2 * one, c = 3 * one;
  double x = one;
  on_stack[0] = 4;
  asm volatile("xorl %%ebx, %%ebx; xorl %%ebp, %%ebp; xorl %%eax, %%eax; xorl %%r15d, %%r15d; pxor %%xmm0, %%xmm0"
               ::: "rax", "rbx", "rbp", "r15", "xmm0");
  CHECK(a + b + c + on_stack[0] == 10 && x == 1);
}

static void modifiers(void) {
  unsigned word = 0x1234 * one;
  asm("xchgb %h0, %b0" : "+Q"(word));
  CHECK(word == 0x3412);
  long wide = -one;
  asm("movzwl %w0, %k0\n\taddq $%c1, %q0\n\taddq $%n2, %0" : "+r"(wide) : "i"(5), "n"(2));
  CHECK(wide == 0xffff + 3);
  asm("{shll %1, %0|shl %0, %1}" : "+r"(word) : "I"(4));
  CHECK(word == 0x34120);
  asm("rol %b1, %0" : "+r"(word) : "cI"((int)one));
  CHECK(word == 0x68240);
  asm("jmp .Lover%=\n\tud2\n\t.p2align 4\n.Lover%=:\n1:\tdecl %0\n\tjnz 1b" : "+r"(word));
  CHECK(word == 0);
  asm("leaq %a1, %0" : "=r"(wide) : "p"(&table[3]));
  CHECK(wide == (long)&table[3]);
}

static void memory(void) {
  int local = 5;
  asm("lock addl %1, %0" : "+m"(local) : "ir"(2));
  asm("incl %0" : "+rm"(local));
  asm("addl %1, %0" : "+r,m"(local) : "m,r"(table[0]));
  asm("addl %1, %0" : "+r"(local) : "g"((int)one));
  CHECK(local == 9);
  long pair[2] = {0, 0};
  asm("movq $1, %0\n\tmovq $2, %H0" : "=o"(pair));
  CHECK(pair[0] == 1 && pair[1] == 2);
  int *cells = table + one;
#define FOUR(n) "+m"(cells[n]), "+m"(cells[n + 1]), "+m"(cells[n + 2]), "+m"(cells[n + 3])
  asm("movl $8, %11" : FOUR(0), FOUR(4), FOUR(8));
  CHECK(table[12] == 8);
  char from[6] = "bytes", to[6], *source = from, *target = to;
  unsigned long count = sizeof from;
  asm volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(count) : : "memory");
  CHECK(to[4] == 's' && target == to + 6 && count == 0);
}

static void flags(void) {
  unsigned long sum = -one;
  _Bool carry;
  int zero, negative;
  asm("addq %4, %0" : "+r"(sum), "=@ccc"(carry), "=@ccz"(zero), "=@ccs"(negative) : "r"(one));
  CHECK(carry && zero == 1 && negative == 0);
}

static void floats(void) {
  double root;
  asm("sqrtsd %1, %0" : "=x"(root) : "x"(16.0 * one));
  CHECK(root == 4);
  v4si lanes = {1, 2, 3, one};
  asm("paddd %1, %0" : "+x"(lanes) : "xm"(lanes));
  CHECK(lanes[2] == 6 && lanes[3] == 2);
  float single = one;
  asm("xorl $0x80000000, %0" : "+r"(single));
  CHECK(single == -1);
  /* More turns than the x87 stack is deep, so that a leak shows. */
  for (int turn = 0; turn < 10; turn++) {
    long double x = 9 * one, sine, cosine, logarithm;
    asm("fsqrt" : "+t"(x));
    asm("fadd %1, %0" : "+t"(x) : "f"(2.0L));
    asm("fsincos" : "=t"(cosine), "=u"(sine) : "0"(0.0L));
    asm("fyl2x" : "=t"(logarithm) : "0"(8.0L), "u"(x) : "st(1)");
    int rounded;
    asm("fistpl %0" : "=m"(rounded) : "t"(root) : "st");
    CHECK(x == 5 && sine == 0 && cosine == 1 && logarithm == 15 && rounded == 4);
  }
}

__attribute__((used)) static int helper(int x) { return 2 * x; }
int from_assembly(int);
asm(".text\nfrom_assembly:\n\tincl %edi\n\tjmp helper");

int main(void) {
  registers(), clobbers(8 * one), modifiers(), memory(), flags(), floats();
  CHECK(from_assembly(20) == 42);
  puts("done");
}
