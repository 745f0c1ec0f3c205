// Inline assembly as libraries use it, and assembly outside functions.
#include "show.h"
#include <cpuid.h>

__attribute__((used)) static int from_c(int n) { return n + 100; }
int in_assembly(int);
__asm__(".pushsection .text\n.globl in_assembly\nin_assembly: addl %edi, %edi\n jmp from_c\n.popsection");

register uintptr_t stack_pointer __asm__("rsp");

static long system_call(long number, long first, long second, long third, long fourth) {
  register long r10 __asm__("r10") = fourth;
  __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third), "r"(r10) : "rcx", "r11", "memory");
  return number;
}

int main(void) {
  unsigned a, b, c, d;
  SHOW(__get_cpuid(1, &a, &b, &c, &d) && d & bit_SSE2);
  __asm__ volatile("rdtsc" : "=a"(a), "=d"(d));
  SHOW(a != 0 || d != 0);

  unsigned long low, high, x = HIDE(0xfedcba9876543210), y = HIDE(12345);
  __asm__("mulq %3" : "=a"(low), "=d"(high) : "%0"(x), "rm"(y) : "cc");
  SHOW(low), SHOW(high);
  __asm__("cmp %1, %0\n\tcmova %1, %0" : "+&r"(low) : "r"(y) : "cc");
  __asm__("rolq %1, %0; xchgb %b0, %h0" : "+Q"(x) : "J"(12));
  __asm__("shlq %%cl, %0" : "+r"(y) : "c"(HIDE(3)));
  SHOW(low), SHOW(x), SHOW(y);

  int cell = 5, addend = 6;
  _Bool is_zero;
  __asm__ volatile("lock xaddl %0, %1" : "+r"(addend), "+m"(cell));
  __asm__("subl %[n], %[cell]" : [cell] "+m"(cell), "=@ccz"(is_zero) : [n] "ir"(11));
  SHOW(addend), SHOW(cell), SHOW(is_zero);

  double root = HIDE(2.0);
  __asm__("sqrtsd %0, %0" : "+x"(root));
  __asm__ volatile("" : "+g"(cell) : "X"(addend) : "memory");
  __asm__ volatile(".p2align 4; pause");
  __asm__("1: incl %0; cmpl $9, %0; jl 1b; jmp .Ldone%=; ud2; .Ldone%=:" : "+r"(cell) : : "cc");
  SHOW_FLOAT(root), SHOW(cell);

  char text[8] = "", *to = text;
  size_t count = 5;
  __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"('x') : "memory");
  puts(text);
  SHOW(system_call(1, -1, 0, 0, 0)), SHOW(in_assembly(4)), SHOW((uintptr_t)text - stack_pointer < 4096);
}
