/* With any argument, rows are long and negative. The markup here must stay text in a report. */
static volatile int sink;

static int clamp(int value) {
  if (value < 0) {
    sink = 0; /* </script><script>document.title = "broken"</script> <!-- */
    return 0;
  }
  sink = value; /* <img src=x onerror="document.title = 'broken'"> &amp; */
  return value;
}

static void row(int length, int sign) {
  for (int k = 0; k < length; k++)
    clamp(sign * (k + 1));
}

int main(int argc, char **argv) {
  for (int i = 0; i < 100; i++)
    row(argc > 1 ? 12 : 2 + i % 2 * 4, argc > 1 || i == 0 ? -1 : 1);
  return 0;
}
