// flags: -pthread -latomic
// Atomics of every size, and thread-local variables.
#include "show.h"
#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 3, ROUNDS = 5000 };
static _Thread_local int mine = 7;
_Thread_local long zeroed[40];
static _Atomic long total;
static _Atomic double real;
static _Atomic struct pair { short a, b; } both;
static atomic_flag lock = ATOMIC_FLAG_INIT;
static int guarded;

static void *work(void *number) {
  for (int round = 0; round < ROUNDS; round++) {
    mine++, zeroed[round % 40] += (long)number, total += 3, real += 0.5;
    struct pair seen = both;
    while (!atomic_compare_exchange_weak(&both, &seen, ((struct pair){seen.a + 1, seen.b - 1}))) {}
    while (atomic_flag_test_and_set_explicit(&lock, memory_order_acquire)) sched_yield();
    guarded++;
    atomic_flag_clear_explicit(&lock, memory_order_release);
  }
  return (void *)(mine + zeroed[39]);
}

#define UPDATES(T) { \
    static T cell = 100; \
    T expected = 1; \
    mix(__atomic_fetch_add(&cell, 77, __ATOMIC_RELAXED)), mix(__atomic_sub_fetch(&cell, 3, __ATOMIC_SEQ_CST)); \
    mix(__atomic_fetch_nand(&cell, 0x5a, __ATOMIC_ACQ_REL)), mix(__atomic_or_fetch(&cell, 0x12, __ATOMIC_RELEASE)); \
    mix(__sync_fetch_and_xor(&cell, -9)), mix(__sync_and_and_fetch(&cell, -2)), mix(__sync_lock_test_and_set(&cell, -4)); \
    mix(__atomic_compare_exchange_n(&cell, &expected, 5, 0, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)), mix(expected); \
    mix(__sync_val_compare_and_swap(&cell, expected, 6)), mix(__sync_bool_compare_and_swap(&cell, 6, 7)); \
    __atomic_store_n(&cell, cell + 1, __ATOMIC_SEQ_CST), mix(__atomic_load_n(&cell, __ATOMIC_ACQUIRE)); \
    report(#T, "updates"); \
  }

int main(void) {
  pthread_t threads[THREADS];
  for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
  for (int i = 0; i < THREADS; i++) {
    void *result;
    pthread_join(threads[i], &result);
    SHOW(result);
  }
  atomic_thread_fence(memory_order_seq_cst), atomic_signal_fence(memory_order_acquire), __sync_synchronize();
  struct pair last = both;
  SHOW(mine), SHOW(total), SHOW_FLOAT(real), SHOW(last.a - last.b), SHOW(guarded);
  UPDATES(int8_t) UPDATES(uint16_t) UPDATES(int) UPDATES(long)
}
