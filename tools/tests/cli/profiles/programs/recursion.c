static volatile int visits;

static void visit(int depth) {
  visits++;
  for (int child = 0; child < depth; child++) visit(depth - 1);
}

int main(void) {
  visit(4);
  return 0;
}
