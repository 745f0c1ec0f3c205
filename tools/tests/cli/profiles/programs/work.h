/* One loop that runs `count` bodies. */
static volatile int sink;

__attribute__((noinline)) static void work(int count) {
  for (int i = 0; i < count; i++) sink = i;
}
